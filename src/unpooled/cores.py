"""Using all the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(function: Callable[..., T], *iterables: Iterable[Any]) -> list[T]:
    """`map` on all cores, for functions that spend their time in numpy or another library that frees the GIL."""
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, *iterables))
