"""One process of the pool, seen from both sides of its pipe."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import pickle
import platform
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch

from gtbench.engine.job import Failure, Outcome, Task
from gtbench.engine.run import run_jobs
from gtbench.graph.graph import Graph

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def process_context() -> Any:
    """Forking saves each worker seconds of imports, but is safe only on Linux without CUDA."""
    if sys.platform == "linux" and not torch.cuda.is_available():
        return multiprocessing.get_context("fork")
    from loky.backend import get_context  # unlike spawn, it does not run the user's script again

    return get_context("loky")


class Worker:
    """On a CPU it is given one job at a time, so that a crash is known to be that job's."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        context = process_context()
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, os.getpid(), device))
        self._process.start()
        theirs.close()
        self._graph: Graph | None = None

    def submit(self, graph: Graph, jobs: list[Task]) -> None:
        tensors = None if graph is self._graph else graph.tensors()
        self.connection.send_bytes(cloudpickle.dumps((tensors, jobs)))
        self._graph = graph

    def receive(self) -> tuple[int | None, Outcome | tuple[int, float]]:
        """A job's place, with its outcome or with epochs done and seconds taken.

        A dead worker gives no place and a failed outcome.
        """
        try:
            return pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            self._process.join(5)
            code = self._process.exitcode or 0
        if code == -9:  # how Linux ends a process when memory runs out
            killed = Failure(
                "its worker was killed, probably for lack of memory", "", True, lost=True
            )
            return None, Outcome(killed)
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return None, Outcome(Failure(f"its worker crashed ({cause})", lost=True))

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def stop(self) -> None:
        if self._process.is_alive():
            os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._process.join()
        self.connection.close()


def _serve(connection: Connection, parent: int, device: torch.device) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers itself
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # not a handler inherited from the parent
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    set_up_worker(device)
    jobs: list[Task] = []

    def send(job: Task, message: object) -> None:
        try:
            connection.send_bytes(pickle.dumps((jobs.index(job), message)))
        except OSError:
            os._exit(1)

    while True:
        try:
            tensors, jobs = pickle.loads(connection.recv_bytes())
        except (EOFError, OSError):
            return
        if tensors is not None:
            graph = Graph.from_tensors(tensors)
        for job, outcome in run_jobs(graph, jobs, device, lambda job, *done: send(job, done)):
            send(job, outcome)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def set_up_worker(device: torch.device) -> None:
    torch.set_num_threads(1)
    if device.type == "cuda":
        torch.cuda.init()
    # Else glibc returns large blocks at once, and every epoch pays to fault them in again.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
