"""The one thread that speaks, a sentence at a time, for whoever will need audio soonest."""

import asyncio
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from inference.serving.errors import ApiError
from utils.run.hardware.cpu_tuning import release_freed_memory

Result = TypeVar("Result")


class Worker:
    """One sentence keeps the cores busy, so a second thread would only delay the first audio."""

    def __init__(self, max_requests: int) -> None:
        self._max_requests = max_requests
        self.requests = 0  # that are being spoken or are waiting
        self._tasks: queue.PriorityQueue[tuple[float, int, Future[Any], Callable[[], Any]]]
        self._tasks = queue.PriorityQueue()
        self._arrivals = itertools.count()
        threading.Thread(target=self._work, name="speaking", daemon=True).start()

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """Holds one of the places for the block, or refuses at once."""
        if self.requests >= self._max_requests:
            message = f"The server already has {self._max_requests} requests. Try again soon."
            raise ApiError(429, message, None, "rate_limit_exceeded", {"Retry-After": "1"})
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1
            # An encoder's megabyte is held by a cycle, and audio of all lengths leaves holes.
            self._submit(time.monotonic(), release_freed_memory)

    async def run(self, deadline: float, task: Callable[[], Result]) -> Result:
        """Runs the task once no other has an earlier deadline, unless this is cancelled."""
        return await asyncio.wrap_future(self._submit(deadline, task))

    async def answer(self, task: Callable[[], Result]) -> Result:
        """Admits a request that consists of this one task, which is due at once."""
        with self.admitted():
            return await self.run(time.monotonic(), task)

    def _submit(self, deadline: float, task: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._tasks.put((deadline, next(self._arrivals), future, task))
        return future

    def _work(self) -> None:
        while True:
            self._run_next()

    def _run_next(self) -> None:
        _, _, future, task = self._tasks.get()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(task())
            except Exception as error:  # which the request that is waiting will report
                future.set_exception(error)
