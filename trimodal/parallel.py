"""Independent jobs on threads, local processes or a Dask cluster, behind one interface."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from trimodal.errors import UserError
from trimodal.worker import Resources, follow_parent, using_resources

J = TypeVar("J")
R = TypeVar("R")

BYTES_PER_WORKER = 4 * 2**30
MULTIPLICATIONS_A_SECOND = 2.5e9
"""Roughly, on one core, for estimating the seconds of a job."""
_WORTH_PROCESSES = 2.0
_WORTH_PROCESSES_WITH_TORCH = 30.0
"""Seconds of work below which threads finish sooner than processes, which must each start and import."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# loky takes a worker that grows by 300 MB for a leak and replaces it, but ours load models as they go.
_ROOM_FOR_MODELS = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(BYTES_PER_WORKER)}
_START_NATIVE_THREADS = ("av", "cv2", "openvino", "pyarrow", "torch")


@dataclass(frozen=True)
class Crash:
    """In place of a result: the job killed its process, also when it ran alone."""


class Pool:
    """Runs jobs. Processes start on first use, and processes times threads never exceeds the cores.

    With `fork`, they are forked on entry where that is safe, which spares each the time of its imports.
    """

    def __init__(
        self, workers: int | None = None, cluster: str | None = None, device: str = "auto", fork: bool = False
    ) -> None:
        import loky
        import psutil

        if workers is not None and workers < 1:
            raise UserError(f"--workers: {workers} is too few. Give 1 or more.")
        self._cores = loky.cpu_count()
        self.workers = min(self._cores, workers or max(1, psutil.virtual_memory().total // BYTES_PER_WORKER))
        self.device = Resources(device=device).device
        self._client = _connect(cluster) if cluster else None
        self._fork = fork
        self._executor: Any = None

    def __enter__(self) -> Self:
        self._blas_limit = threadpool_limits(1, "blas")  # as in the workers, so that results do not depend on where
        if self._fork and _can_fork():
            self._executor = self._processes(multiprocessing.get_context("fork"))
            self._executor.submit(int)  # they start with the first job, which must precede a progress bar's thread
        return self

    def __exit__(self, *_: object) -> None:
        self._blas_limit.restore_original_limits()
        self.release()
        if self._client:
            self._client.close()

    def release(self) -> None:
        """End the local processes, and with them the models that they hold. The pool stays usable."""
        if self._executor:
            self._executor.shutdown(wait=True, kill_workers=True)
            self._executor = None

    def map(
        self, function: Callable[[J], R], jobs: Sequence[J], seconds: float = inf, torch: bool = False
    ) -> Iterator[tuple[int, R]]:
        """Yield (position, result) as jobs finish. Short work runs on threads, unless there is a cluster.

        `seconds` estimates the CPU time of all jobs together, and `torch` says whether they import it.
        """
        if not self._client and seconds <= (_WORTH_PROCESSES_WITH_TORCH if torch else _WORTH_PROCESSES):
            call = partial(_call, function, granted=Resources(1, self.device))
            yield from enumerate(map_on_threads(call, jobs, self.workers))
            return
        for position, result in self.map_surviving(function, jobs):
            if isinstance(result, Crash):
                raise UserError("A worker process died twice, most likely for lack of memory. Try fewer --workers.")
            yield position, result

    def map_surviving(self, function: Callable[[J], R], jobs: Sequence[J]) -> Iterator[tuple[int, R | Crash]]:
        """Like `map`, but a job that kills its process gives `Crash`, and the others go on."""
        threads = 1 if self._client else self._cores // max(1, min(self.workers, len(jobs)))
        granted = Resources(threads, self.device)
        waiting = list(reversed(range(len(jobs))))
        suspects: list[int] = []
        running: dict[Future[R], int] = {}
        while waiting or suspects or running:
            # One death fails every job in flight, so each of those is tried again alone to find the culprit.
            alone = bool(suspects) and not running
            for _ in range(1 if alone else 0 if suspects else min(len(waiting), self._room() - len(running))):
                position = suspects.pop() if alone else waiting.pop()
                running[self._submit(function, jobs[position], granted)] = position
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                position = running.pop(future)
                if not _died(future):
                    yield position, future.result()
                    continue
                self.release()
                if alone:
                    yield position, Crash()
                else:
                    suspects.append(position)

    def _room(self) -> int:
        """How many jobs to keep in flight."""
        return 2 * (max(1, sum(self._client.nthreads().values())) if self._client else self.workers)

    def _submit(self, function: Callable[[J], R], job: J, granted: Resources) -> Future[R]:
        try:
            return self._open().submit(_call_on_cluster if self._client else _call, function, job, granted)
        except BrokenExecutor as error:
            failed: Future[R] = Future()
            failed.set_exception(error)
            return failed

    def _open(self) -> Executor:
        if self._client:
            return self._client.get_executor(pure=False)
        self._executor = self._executor or self._processes()
        return self._executor

    def _processes(self, context: Any = None) -> Executor:
        import loky

        return loky.ProcessPoolExecutor(
            self.workers,
            context=context,
            initializer=follow_parent,
            initargs=(os.getpid(),),
            env=_ONE_THREAD | _ROOM_FOR_MODELS,
        )


def map_on_threads(function: Callable[[J], R], jobs: Sequence[J], threads: int) -> Iterator[R]:
    """The results in order. Jobs that have not started are dropped if the caller stops."""
    executor = ThreadPoolExecutor(threads)
    try:
        yield from executor.map(function, jobs)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _can_fork() -> bool:
    """A fork is safe only in a process that has a single thread, as the command's has."""
    return sys.platform == "linux" and threading.active_count() == 1 and not sys.modules.keys() & _START_NATIVE_THREADS


def _call(function: Callable[[J], R], job: J, granted: Resources) -> R:
    with using_resources(granted):
        return function(job)


def _call_on_cluster(function: Callable[[J], R], job: J, granted: Resources) -> R:
    with threadpool_limits(1, "blas"):
        return _call(function, job, granted)


def _died(future: Future[Any]) -> bool:
    error = future.exception()
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"  # the latter is Dask's


def _connect(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise UserError("--cluster needs Dask. In the checkout, run: pip install '.[cluster]'") from None
    try:
        get_address_host_port(address)  # a client would wait on a malformed address until it times out
        return Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"--cluster {address}: {error}. Give the address that `dask scheduler` prints.") from None
