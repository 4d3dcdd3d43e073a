"""The CPU executor: one single-threaded process for each core."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait

from gtbench.engine.job import Failure, Job, OnEpochs, Outcome
from gtbench.experiment.executors import Group, Outcomes
from gtbench.experiment.worker import Worker


@dataclass
class _Flight:
    worker: Worker
    group: Group
    job: Job
    started: float
    had_company: bool = False


class ProcessPool:
    def __init__(self, size: int) -> None:
        self._size = self._limit = size
        self._idle: list[Worker] = []
        self._flights: dict[object, _Flight] = {}
        self._pending: dict[Group, deque[Job]] = {}
        self._seconds: dict[Group, float] = {}

    def __call__(self, groups: Sequence[Group], on_epochs: OnEpochs) -> Outcomes:
        self._pending = {group: deque(group.jobs) for group in groups}
        try:
            while self._pending or self._flights:
                yield from self._dispatch()
                connections = [flight.worker.connection for flight in self._flights.values()]
                ready = wait(connections, timeout=1) if connections else []
                if connections and not ready:
                    on_epochs(self._flights[connections[0]].job, 0, 0)  # keeps the clock moving
                for connection in ready:
                    flight = self._flights[connection]
                    message = flight.worker.receive()
                    if not isinstance(message, Outcome):
                        on_epochs(flight.job, *message)
                    elif self._land(self._flights.pop(connection), message):
                        yield from self._dispatch()  # so that it works while the outcome is stored
                        yield flight.job, message
        finally:
            for worker in [*self._idle, *(flight.worker for flight in self._flights.values())]:
                worker.stop()

    def _dispatch(self) -> Outcomes:
        while self._pending and len(self._flights) < self._limit:
            # Long jobs first, so that short ones are left to fill the end.
            group = max(self._pending, key=lambda group: self._seconds.get(group, math.inf))
            job = self._pending[group].popleft()
            if not self._pending[group]:
                del self._pending[group]
            worker = self._idle.pop() if self._idle else Worker()
            self._flights[worker.connection] = _Flight(worker, group, job, time.perf_counter())
            for flight in self._flights.values():
                flight.had_company |= len(self._flights) > 1
            try:
                with suppress(ConnectionError):  # `receive` reports a dead worker
                    worker.submit(group.graph, job)
            except Exception as error:
                self._idle.append(self._flights.pop(worker.connection).worker)
                yield job, Outcome(Failure.of(error))

    def _land(self, flight: _Flight, outcome: Outcome) -> bool:
        """Take a worker back. False if its job ran out of memory and gets another, roomier try."""
        if outcome.out_of_memory or not flight.worker.is_alive():
            flight.worker.stop()
        else:
            self._idle.append(flight.worker)
        if not outcome.out_of_memory:
            self._seconds[flight.group] = time.perf_counter() - flight.started
            return True
        if not flight.had_company:
            self._limit = self._size  # the crowd was not to blame
            return True
        self._limit = max(1, min(self._limit, len(self._flights) + 1) // 2)
        while self._idle:
            self._idle.pop().stop()
        self._pending.setdefault(flight.group, deque()).appendleft(flight.job)
        self._seconds.pop(flight.group, None)
        return False
