"""Agreement between processes, over the hosts' network, so that it never waits for a GPU."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from utils.errors import UserError

Value = TypeVar("Value")


def from_all(value: Value) -> list[Value]:
    """Every process's `value`, in rank order."""
    if not _several():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value, group=_host_group())
    return values


def on_any(*flags: bool) -> list[bool]:
    """For each flag, whether any process has it set."""
    if not _several():
        return list(flags)
    counts = torch.tensor(flags, dtype=torch.int32)
    distributed.all_reduce(counts, group=_host_group())
    return [count > 0 for count in counts.tolist()]


def barrier() -> None:
    """Wait until every process has come here. Unlike NCCL's barrier, it waits for up to a day."""
    on_any(False)


@contextmanager
def in_turn(first: bool) -> Iterator[None]:
    """Processes that are not `first` wait until those that are have left the block."""
    if not first:
        barrier()
    yield
    if first:
        barrier()
    barrier()


@contextmanager
def naming_a_lost_process() -> Iterator[None]:
    """When one process dies, the others' errors would bury its own under their tracebacks."""
    try:
        yield
    except RuntimeError as error:
        if not (_several() and re.search("by peer|Broken pipe|remote process", str(error))):
            raise
        raise UserError(
            f"Process {distributed.get_rank()} stops, since another has ended or is out of reach. "
            "Look for that one's error, on its own machine. The same command continues the run."
        ) from None


def leave_together() -> None:
    """Wait for the others, and let go of the group, so that its threads end before Python does.

    One that outlived Python would abort its process, and the launcher would then end them all.
    """
    barrier()
    _host_group.cache_clear()


def _several() -> bool:
    return distributed.is_available() and distributed.is_initialized()


@cache
def _host_group() -> Any:
    # The others wait here while one process builds the cache of a large corpus.
    return distributed.new_group(backend="gloo", timeout=timedelta(days=1))
