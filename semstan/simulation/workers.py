"""Running tasks on local processes or a Dask cluster, in whatever order they finish."""

import signal
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack
from typing import Any

from semstan.errors import SemstanError

ATTEMPTS = 3  # a task that has taken down this many workers is given up
IDLE_SECONDS = 60  # so that workers do not outlive a caller that was killed
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# Each task with its result, which is None if the task was given up.
type Finished[T, R] = Generator[tuple[T, R | None]]


def on_processes[T, R](work: Callable[[T], R], tasks: Sequence[T], count: int) -> Finished[T, R]:
    """Run on local workers. Each has a pool to itself, so a crash is traced to its task and spares the rest."""
    waiting, deaths = deque(tasks), Counter[T]()
    pools = [_pool() for _ in tasks[:count]]
    running: dict[Future[R], tuple[int, T]] = {}
    try:
        while waiting or running:
            for place in sorted(set(range(len(pools))) - {place for place, _ in running.values()})[: len(waiting)]:
                try:
                    running[pools[place].submit(work, waiting[0])] = place, waiting[0]
                    waiting.popleft()
                except BrokenExecutor:
                    pools[place].shutdown(kill_workers=True)
                    pools[place] = _pool()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)[1]
                if not isinstance(future.exception(), BrokenExecutor):
                    yield task, future.result()
                    continue
                deaths[task] += 1
                if deaths[task] < ATTEMPTS:
                    waiting.append(task)
                else:
                    yield task, None
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=bool(running))


def on_dask[T, R](work: Callable[[T], R], tasks: Sequence[T], cluster: Any) -> Finished[T, R]:
    """`cluster` is a `Client`, or what one can be made from. Dask itself reruns the tasks of a worker that dies."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise SemstanError("A Dask cluster needs the dask extra: pip install 'semstan[dask]'.") from None
    if not isinstance(cluster, Client | str) and not hasattr(cluster, "scheduler_address"):
        raise SemstanError(f"dask must be a Dask client, a cluster or a scheduler's address, not {cluster!r}.")
    with ExitStack() as stack:
        client = cluster
        if not isinstance(client, Client):
            try:
                client = stack.enter_context(Client(cluster, set_as_default=False))
            except (OSError, ValueError) as error:
                raise SemstanError(f"No Dask scheduler answers at {cluster}: {error}") from error
        running = dict(zip(client.map(work, list(tasks), key="replication", pure=False), tasks, strict=True))
        stack.callback(lambda: client.cancel(list(running)))
        for future in as_completed(list(running), loop=client.loop):
            try:
                result = future.result()
            except KilledWorker:
                result = None
            yield running.pop(future), result


def _pool() -> Any:
    # Unlike the standard library's, loky's workers do not run the caller's script again, so it needs no main guard.
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=_leave_interrupts_to_caller, env=_ONE_THREAD)


def _leave_interrupts_to_caller() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
