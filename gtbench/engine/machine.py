"""What a run records of the machine, and waiting for it."""

import platform
import re
import sys
from functools import cache
from pathlib import Path

import torch


@cache
def hardware_of(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return f"{named[1] if named else platform.processor() or platform.machine()}, one core"


def peak_memory(device: torch.device, lanes: int) -> int | None:
    """Bytes: a lane's share of the GPU's peak, or the peak of the process so far."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved() // lanes
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
