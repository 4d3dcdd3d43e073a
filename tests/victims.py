"""Processes to kill and to starve. They are forked, which spares each the import of torch."""

import ctypes
import faulthandler
import gc
import io
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from gtbench import cli
from helpers import wait_until

FORK = multiprocessing.get_context("fork")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")


class Victim:
    """`action` in a session of its own, after each of the `conditions` has been called there."""

    def __init__(self, action, *conditions):
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            self._streams = os.dup(out.fileno()), os.dup(err.fileno())
        self._process = FORK.Process(target=self._live, args=(action, conditions))
        self._process.start()
        self.pid = self._process.pid

    def _live(self, action, conditions):
        gc.freeze()  # a collection would copy every page of the test's process
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for number, stream in enumerate(self._streams, 1):
            os.dup2(stream, number)
        sys.stdout, sys.stderr = (os.fdopen(number, "w", closefd=False) for number in (1, 2))
        for condition in conditions:
            condition()
        action()

    def is_alive(self):
        return self._process.is_alive()

    def kill_after(self, seconds):
        self._process.join(seconds)
        self._process.kill()
        return self.ended()

    def ended(self):
        """Waits for it and for all that it started, and notes `status`, `out` and `err`."""
        try:
            wait_until(lambda: not self.is_alive() and not _members_of(self.pid))
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            raise
        self.status = self._process.exitcode
        self.out, self.err = map(_drain, self._streams)
        assert "Traceback (most" not in self.err, self.err
        return self

    def results(self):
        """The rows that it printed, without their times."""
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out)).filter(regex="^(?!.*seconds)")


def _drain(stream):
    with os.fdopen(stream) as file:
        file.seek(0)
        return file.read()


def _members_of(session):
    members = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(path.name)) == session and ") Z " not in (path / "stat").read_text():
                members.append(int(path.name))
    return members


def command(request, store, *conditions):
    def main():
        sys.argv = ["gtbench", *request.split(), "--store", str(store), "--format", "csv"]
        cli.main()

    return Victim(main, *conditions)


def disk_full_at(size):
    """The kernel cuts short any write that would take a file beyond `size` bytes."""

    def fill():
        sys.dont_write_bytecode = True  # Python 3.11 would keep a .pyc file that was cut
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return fill


def unprivileged():
    """Gives up the capabilities that let root ignore a file's permissions."""
    version_3 = (ctypes.c_uint32 * 2)(0x20080522, 0)
    assert ctypes.CDLL(None).capset(version_3, (ctypes.c_uint32 * 6)()) == 0
