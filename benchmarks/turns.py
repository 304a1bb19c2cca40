"""Timing long work beside a peer, on a machine whose speed drifts while the work runs."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Self

import psutil

from benchmarks.harness import seconds

TURN = 2.0
"""The seconds that the work runs before it is stopped, and the least that the peer runs then."""


class Turns:
    """A second process for the work, so that all of its threads can be stopped while the peer runs in this one."""

    def __enter__(self) -> Self:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.process = psutil.Process(self.pool.submit(os.getpid).result())
        return self

    def __exit__(self, *error: object) -> None:
        self.pool.shutdown()

    def untimed(self, work: Callable[[], object]) -> None:
        self.pool.submit(work).result()

    def time(self, work: Callable[[], object], peer: Callable[[], object]) -> tuple[float, float]:
        """The seconds of `work`, and those of one call of `peer` at the mean speed that the machine had meanwhile."""
        running, turns, rates = self.pool.submit(work), list[float](), list[float]()
        while not (turns and running.done()):
            start = time.perf_counter()
            wait([running], TURN)
            turns.append(time.perf_counter() - start)
            rates.append(self._rate_of(peer))
        running.result()
        return sum(turns), 1 / statistics.fmean(rates, turns)

    def _rate_of(self, peer: Callable[[], object]) -> float:
        self.process.suspend()
        try:
            calls = [seconds(peer)]
            while sum(calls) < TURN:
                calls.append(seconds(peer))
            return len(calls) / sum(calls)
        finally:
            self.process.resume()
