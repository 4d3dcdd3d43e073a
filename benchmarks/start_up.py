"""Times commands that should feel instant, beside the imports that a cached run cannot avoid."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GTBENCH = str(Path(sys.executable).with_name("gtbench"))
REQUEST = "run -d bail -d cora -m gcn -m dict -a random-edges:rate=0.4 --epochs 20"
COMMANDS = {
    "gtbench --help": [GTBENCH, "--help"],
    "gtbench list": [GTBENCH, "list"],
    "import torch, pandas": [sys.executable, "-c", "import torch, pandas"],
    f"gtbench {REQUEST}, cached": [GTBENCH, *REQUEST.split()],
}


def seconds(command, folder):
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[seconds(command, folder) for command in COMMANDS.values()] for _ in range(6)]
    for name, times in zip(COMMANDS, zip(*rounds[1:], strict=True), strict=True):
        print(f"{statistics.median(times):.2f} s  {name}")
