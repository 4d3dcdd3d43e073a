"""One process of the CPU pool, seen from both sides of its pipe."""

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

from gtbench.engine.job import Failure, Job, Outcome
from gtbench.engine.run import run_jobs
from gtbench.graph.graph import Graph
from gtbench.plugin.randomness import CPU

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def process_context() -> Any:
    """Forking saves each worker seconds of imports, but is safe only on Linux without CUDA."""
    if sys.platform == "linux" and not torch.cuda.is_available():
        return multiprocessing.get_context("fork")
    from loky.backend import get_context  # unlike spawn, it does not run the user's script again

    return get_context("loky")


class Worker:
    """Runs one job at a time, so that a crash is known to be that job's."""

    def __init__(self) -> None:
        context = process_context()
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, os.getpid()))
        self._process.start()
        theirs.close()
        self._graph: Graph | None = None

    def submit(self, graph: Graph, job: Job) -> None:
        tensors = None if graph is self._graph else graph.tensors()
        self.connection.send_bytes(cloudpickle.dumps((tensors, job)))
        self._graph = graph

    def receive(self) -> Outcome | tuple[int, float]:
        """The outcome, or epochs done and seconds taken. A dead worker gives a failed outcome."""
        try:
            return pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            self._process.join(5)
            code = self._process.exitcode or 0
        if code == -9:  # how Linux ends a process when memory runs out
            return Outcome(Failure("its worker was killed, probably for lack of memory", "", True))
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return Outcome(Failure(f"its worker crashed ({cause})"))

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def stop(self) -> None:
        if self._process.is_alive():
            os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._process.join()
        self.connection.close()


def _serve(connection: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers itself
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    torch.set_num_threads(1)
    _keep_freed_memory()

    def send(message: object) -> None:
        try:
            connection.send_bytes(pickle.dumps(message))
        except OSError:
            os._exit(1)

    while True:
        try:
            tensors, job = pickle.loads(connection.recv_bytes())
        except (EOFError, OSError):
            return
        if tensors is not None:
            graph = Graph.from_tensors(tensors)
        for _, outcome in run_jobs(graph, [job], CPU, lambda _, *progress: send(progress)):
            send(outcome)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _keep_freed_memory() -> None:
    """Else glibc returns large blocks at once, and every epoch pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
