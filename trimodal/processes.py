"""Starting the local worker processes: anew, or as forks of a command that has done their imports already."""

import atexit
import multiprocessing
import os
import sys
import threading
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

from trimodal.errors import UserError
from trimodal.worker import follow_parent

BYTES_PER_WORKER = 4 * 2**30
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# loky takes a worker that grows by 300 MB for a leak and replaces it, but ours load models as they go.
_LEAK_SIZE = "LOKY_MAX_MEMORY_LEAK_SIZE"
_START_NATIVE_THREADS = ("av", "cv2", "loky", "openvino", "pyarrow", "sklearn", "torch")
_forked: dict[int, Any] = {}
"""By their number, until a pool takes them."""


def count_cores() -> int:
    import loky

    return loky.cpu_count()


def count_workers(asked: int | None) -> int:
    if asked is not None and asked < 1:
        raise UserError(f"--workers: {asked} is too few. Give 1 or more.")
    return min(count_cores(), asked or max(1, psutil.virtual_memory().total // BYTES_PER_WORKER))


def fork_workers(asked: int | None) -> None:
    """Fork the next pool's processes now, where that is safe: on Linux, while this process has a single thread.

    They share all that has been imported, which a new process takes most of a second for.
    """
    if sys.platform != "linux" or threading.active_count() > 1 or sys.modules.keys() & _START_NATIVE_THREADS:
        return
    # loky reads this on import. It must never replace a fork, since by then this process has threads.
    os.environ[_LEAK_SIZE] = str(2**60)
    workers = count_workers(asked)
    _forked[workers] = _executor(workers, multiprocessing.get_context("fork"))
    _forked[workers].submit(int)  # they start with the first job
    atexit.register(_forked.clear)  # if no pool takes them, loky must let go of them before its modules are gone


def start_workers(workers: int) -> Any:
    return _forked.pop(workers, None) or _executor(workers)


def _executor(workers: int, context: Any = None) -> Any:
    import loky

    environment = _ONE_THREAD | {_LEAK_SIZE: str(BYTES_PER_WORKER)}
    return loky.ProcessPoolExecutor(
        workers, context=context, initializer=_begin, initargs=(os.getpid(),), env=environment
    )


def _begin(parent: int) -> None:
    """A fork does not get `env`, and has libraries loaded that read it before."""
    os.environ.update(_ONE_THREAD)
    threadpool_limits(1)
    follow_parent(parent)
