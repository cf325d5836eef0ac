"""Independent jobs on threads, local processes or a Dask cluster, behind one interface."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import inf
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from trimodal.errors import MachineError, explaining_machine_failures, raise_if_machine_failed
from trimodal.processes import count_cores, count_workers, start_workers
from trimodal.worker import Resources, finds_gpu, gpu_is_possible, granted_resources, using_resources

J = TypeVar("J")
R = TypeVar("R")

MULTIPLICATIONS_A_SECOND = 2.5e9
"""Roughly, on one core, for estimating the seconds of a job."""
_WORTH_PROCESSES = 2.0
_WORTH_PROCESSES_WITH_TORCH = 30.0
"""Seconds of work below which threads finish sooner than processes, which must each start and import."""
_ENDED_BY_THE_MACHINE = {
    "SIGKILL": "The system does that when it runs out of memory. Free some, or move to a larger machine.",
    "SIGTERM": "Something outside the run stopped it, such as a guard against running out of memory.",
    "SIGXCPU": "It reached this machine's limit on CPU time. Raise that limit.",
    "SIGILL": "A library uses instructions that this processor lacks. Run `trimodal doctor`.",
}


@dataclass(frozen=True)
class Crash:
    """In place of a result: the job crashed or stalled its process, also when it ran alone."""


class Pool:
    """Runs jobs. Processes start on first use, and processes times threads never exceeds the cores.

    An exception that the machine caused leaves the `with` block as a `MachineError`.
    """

    def __init__(self, workers: int | None = None, cluster: str | None = None, device: str = "auto") -> None:
        self._cores = count_cores()
        self.workers = count_workers(workers)
        self.device = Resources(device=device).device
        self._cluster = None
        if cluster:
            from trimodal.cluster import Cluster

            self._cluster = Cluster(cluster)
        self._executor: Any = None
        self._single: Pool | None = None
        self._has_gpu = False

    def __enter__(self) -> Self:
        self._blas_limit = threadpool_limits(1, "blas")  # as in the workers, so that results do not depend on where
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._blas_limit.restore_original_limits()
        self.release()
        if self._cluster:
            self._cluster.close()
        if isinstance(error, Exception):
            raise_if_machine_failed(error)

    @property
    def at_once(self) -> int:
        """How many jobs run side by side."""
        return max(1, sum(self._cluster.threads().values())) if self._cluster else self.workers

    def release(self) -> None:
        """End the local processes, and with them the models that they hold. The pool stays usable."""
        if self._executor:
            self._executor.shutdown(wait=True, kill_workers=True)
            self._executor = None
        if self._single:
            self._single.release()

    def for_networks(self) -> "Pool":
        """For jobs that load or train networks. With a GPU it is one process, so the GPU holds one copy of each."""
        if self._single is None and not self._cluster and self.workers > 1 and gpu_is_possible(self.device):
            self._single = Pool(1, device=self.device)
            ((_, self._has_gpu),) = self._single.map(finds_gpu, [None])
            if not self._has_gpu:
                self._single.release()
        return self._single if self._single and self._has_gpu else self

    def map(
        self, function: Callable[[J], R], jobs: Sequence[J], seconds: float = inf, torch: bool = False
    ) -> Iterator[tuple[int, R]]:
        """Yield (position, result) as jobs finish. Short work runs on threads, unless there is a cluster.

        `seconds` estimates the CPU time of all jobs together, and `torch` says whether they train networks.
        """
        if not self._cluster and seconds <= (_WORTH_PROCESSES_WITH_TORCH if torch else _WORTH_PROCESSES):
            call = partial(_call, function, granted=Resources(1, self.device))
            yield from enumerate(map_on_threads(call, jobs, self.workers))
            return
        for position, result in (self.for_networks() if torch else self).map_surviving(function, jobs):
            if isinstance(result, Crash):
                raise MachineError(
                    "A worker process crashed, also when its job ran alone. It may have run out of memory, or a "
                    "library may be broken: free some memory, and run `trimodal doctor`."
                )
            yield position, result

    def map_surviving(
        self,
        function: Callable[[J], R],
        jobs: Sequence[J],
        name: Callable[[J], str] = lambda _: "a job",
        in_doubt: Callable[[R], bool] = lambda _: False,
    ) -> Iterator[tuple[int, R | Crash]]:
        """Like `map`, but a job that crashes its process gives `Crash`, and the others go on.

        A job that the machine fails is tried again, elsewhere or alone, before `MachineError` is raised.
        `name` gives a job's name for that message. Where a cluster's result is `in_doubt`, as a fault of that worker
        could explain it, the job is done again on this machine.
        """
        local: list[int] = []
        if self._cluster:  # Dask does not say why a worker died, but a local process shows it
            call = partial(_call, function, granted=Resources(1, self.device))
            for position, result in self._cluster.map(call, jobs, local):
                if in_doubt(result):
                    local.append(position)
                else:
                    yield position, result
        else:
            local += range(len(jobs))
        granted = Resources(self._cores // max(1, min(self.workers, len(local))), self.device)
        yield from self._map_on_processes(partial(_call, function, granted=granted), jobs, local[::-1], name)

    def _map_on_processes(
        self, call: Callable[[J], R], jobs: Sequence[J], waiting: list[int], name: Callable[[J], str]
    ) -> Iterator[tuple[int, R | Crash]]:
        running: dict[Future[R], int] = {}
        suspects: list[int] = []
        while waiting or running:
            while waiting and not suspects and len(running) < 2 * self.workers:
                position = waiting.pop()
                running[self._submit(call, jobs[position])] = position
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                position = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor | MachineError):
                    suspects.append(position)
                else:
                    yield position, future.result()
            if suspects and not running:
                # One death fails every job in flight, and one job may have taken the others' memory.
                self.release()
                yield from ((position, self._alone(call, jobs[position], name)) for position in suspects)
                suspects = []

    def _alone(self, call: Callable[[J], R], job: J, name: Callable[[J], str]) -> R | Crash:
        try:
            return self._submit(call, job).result()
        except BrokenExecutor as error:
            self.release()
            for signal, explanation in _ENDED_BY_THE_MACHINE.items():
                if signal in str(error):  # loky names the signal only in its message
                    event = f"A worker process was ended by {signal} while it worked on {name(job)} alone."
                    raise MachineError(f"{event} {explanation}") from None
            return Crash()

    def _submit(self, call: Callable[[J], R], job: J) -> Future[R]:
        try:
            return self._open().submit(call, job)
        except BrokenExecutor as error:
            failed: Future[R] = Future()
            failed.set_exception(error)
            return failed

    def _open(self) -> Executor:
        self._executor = self._executor or start_workers(self.workers)
        return self._executor


def map_on_threads(function: Callable[[J], R], jobs: Sequence[J], threads: int) -> Iterator[R]:
    """The results in order. Jobs that have not started are dropped if the caller stops."""
    executor = ThreadPoolExecutor(threads)
    try:
        yield from executor.map(function, jobs)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def consume_in_batches(consume: Callable[[J], None], items: Iterator[J], size: int) -> None:
    """In order. If the job has a core to spare, each batch is consumed there while the next is made."""

    def consume_all(batch: list[J]) -> None:
        for item in batch:
            consume(item)

    with ThreadPoolExecutor(1) as thread:
        consumed: Future[None] | None = None
        while batch := list(islice(items, size)):
            if consumed:
                consumed.result()
            if granted_resources().threads > 1:
                consumed = thread.submit(consume_all, batch)
            else:
                consume_all(batch)
        if consumed:
            consumed.result()


def _call(function: Callable[[J], R], job: J, granted: Resources) -> R:
    with using_resources(granted), explaining_machine_failures():
        try:
            return function(job)
        except SystemExit as error:  # it would end the command without a word, perhaps with status 0
            raise RuntimeError(f"A plug-in or a library called sys.exit({error.code!r}).") from error
