"""Independent jobs on local processes or a Dask cluster, behind one interface."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from trimodal.errors import UserError
from trimodal.hardware import Resources, using_resources
from trimodal.watchdog import follow_parent

J = TypeVar("J")
R = TypeVar("R")

BYTES_PER_WORKER = 4 * 2**30
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# loky takes a worker that grows by 300 MB for a leak and replaces it, but ours load models as they go.
_ROOM_FOR_MODELS = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(BYTES_PER_WORKER)}


@dataclass(frozen=True)
class Crash:
    """In place of a result: the job killed its process, also when it ran alone."""


class Pool:
    """Runs jobs. Processes start on first use, and processes times threads never exceeds the cores."""

    def __init__(self, workers: int | None = None, cluster: str | None = None, device: str = "auto") -> None:
        import loky
        import psutil

        if workers is not None and workers < 1:
            raise UserError(f"--workers: {workers} is too few. Give 1 or more.")
        self._cores = loky.cpu_count()
        self.workers = min(self._cores, workers or max(1, psutil.virtual_memory().total // BYTES_PER_WORKER))
        self.device = Resources(device=device).device
        self._client = _connect(cluster) if cluster else None
        self._executor: Any = None

    def __enter__(self) -> Self:
        self._blas_limit = threadpool_limits(1, "blas")  # as in the workers, so that results do not depend on where
        return self

    def __exit__(self, *_: object) -> None:
        self._blas_limit.restore_original_limits()
        self.release()
        if self._client:
            self._client.close()

    @property
    def remote(self) -> bool:
        return self._client is not None

    def release(self) -> None:
        """End the local processes, and with them the models that they hold. The pool stays usable."""
        if self._executor:
            self._executor.shutdown(wait=True, kill_workers=True)
            self._executor = None

    def map(self, function: Callable[[J], R], jobs: Sequence[J], inline: bool = False) -> Iterator[tuple[int, R]]:
        """Yield (position, result) as jobs finish. `inline` keeps work too small to send in this process."""
        if inline:
            for position, job in enumerate(jobs):
                yield position, _call(function, job, Resources(1, self.device))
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
        if self._executor is None:
            import loky

            self._executor = loky.ProcessPoolExecutor(
                self.workers, initializer=follow_parent, initargs=(os.getpid(),), env=_ONE_THREAD | _ROOM_FOR_MODELS
            )
        return self._executor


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
