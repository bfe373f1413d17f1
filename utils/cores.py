"""How many cores there are, and the worker processes that use them."""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

import psutil

Job = TypeVar("Job")
Result = TypeVar("Result")

_CHUNK = 32  # jobs per message to a worker


def usable_cores() -> int:
    """The physical cores that this process may run on."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1)
    try:  # a container sees all of its host's cores, but may have a quota of a few
        with open("/sys/fs/cgroup/cpu.max", encoding="ascii") as limits:
            quota, period = limits.read().split()
        return min(cores, max(1, round(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores


def local_processes() -> int:
    """How many processes the launcher has started on this machine, to share its resources."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def cores_per_process() -> int:
    """This process's share of `usable_cores`, when a launcher has started several."""
    return max(1, usable_cores() // local_processes())


def map_on_all_cores(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Like `map`, in worker processes when there are jobs enough. `work` must be picklable.

    Few jobs are queued at a time, so that an error or Ctrl-C takes effect at once.
    """
    workers = min(usable_cores(), len(jobs) // (2 * _CHUNK))
    if workers < 2:
        yield from map(work, jobs)
        return
    with ProcessPoolExecutor(workers, initializer=_follow_parent) as pool:
        running: deque[Future[list[Result]]] = deque()
        for start in range(0, len(jobs), _CHUNK):
            running.append(pool.submit(_work_through, work, jobs[start : start + _CHUNK]))
            if len(running) >= 2 * workers:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def end_workers_at_exit() -> None:
    """Loader workers ignore SIGTERM. After an error, Python would send it and wait for ever."""

    def kill() -> None:
        if hasattr(signal, "SIGCHLD"):  # or torch reports their deaths as a failure
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for worker in multiprocessing.active_children():
            worker.kill()

    atexit.register(kill)


def _work_through(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    return [work(job) for job in jobs]


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and never outlive it: a pool's workers would wait for ever."""

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    # The workers fill the cores, and a forked process would hang in its parent's thread pool.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
