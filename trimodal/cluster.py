"""Jobs on a Dask cluster, some of whose workers may lack the data, the models, a library or memory."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from trimodal.errors import MachineError, UserError

J = TypeVar("J")
R = TypeVar("R")

_TIMEOUT_SECONDS = 15
_MOST_WORKERS_TRIED = 5
_log = logging.getLogger("trimodal")


@dataclass(frozen=True)
class _Refusal:
    """In place of a result: this worker cannot do the job, though another may."""

    worker: str
    cause: str

    def error(self) -> MachineError:
        return MachineError(f"On the cluster's worker {self.worker}: {self.cause}")


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        self._client = _connect(address)

    def close(self) -> None:
        self._client.close()

    def map(self, function: Callable[[J], R], jobs: Sequence[J], lost: list[int]) -> Iterator[tuple[int, R]]:
        """Yield (position, result) as jobs finish. The position of a job whose workers kept dying goes into `lost`.

        A worker that raises `UserError` gets no more of these jobs, and the others do its job.
        """
        waiting = list(reversed(range(len(jobs))))
        running: dict[Future[Any], int] = {}
        unfit: dict[str, _Refusal] = {}
        tries: Counter[int] = Counter()
        has_warned = False
        while waiting or running:
            threads = {worker: count for worker, count in self.threads().items() if worker not in unfit}
            if unfit and not threads:
                raise next(iter(unfit.values())).error()
            # A strict choice of workers would leave a job waiting for ever once they are gone.
            choice = {"workers": list(threads), "allow_other_workers": True} if unfit else {}
            executor = self._client.get_executor(pure=False, **choice)
            while waiting and len(running) < 2 * max(1, sum(threads.values())):
                position = waiting.pop()
                running[executor.submit(_call_on_worker, function, jobs[position])] = position
            done = wait(running, _TIMEOUT_SECONDS, FIRST_COMPLETED).done
            if not (done or threads or has_warned):
                _log.warning("--cluster %s has no workers. Waiting for one; Ctrl-C stops the run.", self._address)
                has_warned = True
            for future in done:
                position = running.pop(future)
                if future.cancelled():
                    raise self._gone("it cancelled a job")
                if type(future.exception()).__name__ == "KilledWorker":
                    lost.append(position)
                elif not isinstance(result := future.result(), _Refusal):
                    yield position, result
                else:
                    tries[position] += result.worker not in unfit
                    if tries[position] == _MOST_WORKERS_TRIED:
                        raise result.error()
                    unfit.setdefault(result.worker, result)
                    waiting.append(position)
        for refusal in unfit.values():
            _log.warning("Other workers did the jobs of %s, which said: %s", refusal.worker, refusal.cause)

    def threads(self) -> dict[str, int]:
        """Of each worker, by its address."""
        try:
            return dict(self._client.nthreads())
        except Exception as error:  # which one depends on how far the client has got in closing itself
            raise self._gone(str(error) or type(error).__name__) from None

    def _gone(self, cause: str) -> MachineError:
        return MachineError(
            f"--cluster {self._address}: the scheduler is lost ({cause}). Start it again, and repeat the command."
        )


def _call_on_worker(function: Callable[[J], R], job: J) -> R | _Refusal:
    from distributed import get_worker

    try:
        with threadpool_limits(1, "blas"):
            return function(job)
    except (UserError, ImportError) as error:
        return _Refusal(get_worker().address, str(error))


def _connect(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise UserError("--cluster needs Dask. In the checkout, run: pip install '.[cluster]'") from None
    try:
        get_address_host_port(address)  # a client would wait on a malformed address until it times out
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
            thread.submit(asyncio.run, _shake_hands(address)).result()
        return Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = str(error) or f"no scheduler answered within {_TIMEOUT_SECONDS} s"
        raise UserError(
            f"--cluster {address}: {cause}. Give the address that `dask scheduler` prints, not its dashboard's."
        ) from None


async def _shake_hands(address: str) -> None:
    """A client's time-out does not cover the handshake, so it would wait for ever on any other server's port."""
    from distributed import Security
    from distributed.comm import connect

    async with asyncio.timeout(_TIMEOUT_SECONDS):
        connection = await connect(address, **Security().get_connection_args("client"))
        await connection.close()
