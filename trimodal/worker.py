"""A job's view of its process: the threads and device that it may use, and the watchdog that ends it if it hangs."""

import faulthandler
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from math import inf
from pathlib import Path

import psutil

from trimodal.errors import UserError, suggest

DEVICES = ("auto", "cpu", "cuda", "mps")
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
_REWIND_AFTER = 0.001
"""Of the time allowed. Each rewinding of the watchdog ends a thread and starts one, too slow for every frame."""


@dataclass(frozen=True)
class Resources:
    threads: int = 1
    """For network runtimes. BLAS always gets one, so that results do not depend on the number of workers."""
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise UserError(f"--device: '{self.device}' is not a device. {suggest(self.device, DEVICES)}")


_resources: ContextVar[Resources | None] = ContextVar("resources", default=None)


def granted_resources() -> Resources:
    return _resources.get() or Resources()


@contextmanager
def using_resources(granted: Resources) -> Iterator[None]:
    token = _resources.set(granted)
    try:
        yield
    finally:
        _resources.reset(token)


def torch_device() -> str:
    """Import torch, give it this job's threads, and name the device to use."""
    import torch

    torch.set_num_threads(granted_resources().threads)
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    asked = granted_resources().device
    if asked == "auto":
        return next(name for name, there in available.items() if there)
    if not available[asked]:
        raise UserError(f"--device {asked}: torch finds no such device on this machine. Use --device cpu.")
    return asked


def gpu_is_possible(device: str) -> bool:
    """False wherever that is certain without the slow import of torch."""
    if device != "auto":
        return device != "cpu"
    return sys.platform != "linux" or any(Path(name).exists() for name in _GPU_DEVICE_FILES)


def finds_gpu(_: object = None) -> bool:
    """Whether torch or the transcriber would use one. On Windows, pip's torch has no CUDA but CTranslate2 has."""
    if torch_device() != "cpu":
        return True
    from ctranslate2 import get_cuda_device_count

    return get_cuda_device_count() > 0


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and end when it does, even if it is killed."""

    def wait_and_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    from tqdm import tqdm

    # Libraries' progress bars would otherwise make a semaphore, which a worker that is ended leaks with a warning.
    tqdm.set_lock(threading.RLock())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_and_exit, daemon=True).start()


@dataclass
class _Watchdog:
    seconds: float
    file: int
    rewound: float = -inf


_watch: ContextVar[_Watchdog | None] = ContextVar("watch", default=None)


@contextmanager
def watching(seconds: float) -> Iterator[None]:
    """End this process after so long without a heartbeat, so that a decoder that hangs costs one item."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        token = _watch.set(_Watchdog(seconds, nowhere.fileno()))
        try:
            heartbeat()
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            _watch.reset(token)


def heartbeat() -> None:
    """Say that work goes on. Call it within any step that can take minutes without yielding a chunk."""
    if (watch := _watch.get()) and (now := time.monotonic()) - watch.rewound > _REWIND_AFTER * watch.seconds:
        watch.rewound = now
        faulthandler.dump_traceback_later((1 + _REWIND_AFTER) * watch.seconds, exit=True, file=watch.file)
