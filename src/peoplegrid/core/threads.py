"""Working on threads. When one of these functions raises, none of its work is still running."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")
# Commands and jobs share their work among threads of their own, and those of the linear algebra on top slow them down.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def in_threads(work: Callable[[Item], Made], items: Iterable[Item], threads: int, ahead: int = 0) -> Iterator[Made]:
    """A stream of results in order. Only one item for each thread, and `ahead` more, wait in memory at a time."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Made]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_threads(work: Callable[[Item], Made], items: Sequence[Item], threads: int) -> list[Made]:
    """All results in order, from Dask's threaded scheduler, which starts no more work after the first failure."""
    from dask.threaded import get

    graph = {("item", number): (functools.partial(work, item),) for number, item in enumerate(items)}
    with ThreadPoolExecutor(threads) as pool:  # on its own pool, Dask raises without waiting for the other tasks
        return list(get(graph, list(graph), pool=pool))
