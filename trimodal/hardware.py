"""What the current job may use. None of it enters a cache key."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from trimodal.errors import UserError, suggest

DEVICES = ("auto", "cpu", "cuda", "mps")


@dataclass(frozen=True)
class Resources:
    threads: int = 1
    """For network runtimes. BLAS always gets one, so that results do not depend on the number of workers."""
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise UserError(f"--device: '{self.device}' is not a device. {suggest(self.device, DEVICES)}")


_resources: ContextVar[Resources | None] = ContextVar("allowance", default=None)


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
