"""Side-by-side timing. Run a file as `python -m benchmarks.NAME [CASE ...]` on an otherwise idle machine."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The best wall time in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def show(case: str, plain_seconds: float, our_seconds: float, agreement: str = "") -> None:
    """Print a row of the performance table."""
    ratio = plain_seconds / our_seconds
    print(f"| {case} | {plain_seconds:.3g} s | {our_seconds:.3g} s | {ratio:.1f} | {agreement} |", flush=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, with an empty cache inside it."""
    before = os.environ.get("TRIMODAL_CACHE", "")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRIMODAL_CACHE"] = str(Path(folder) / "cache")
        try:
            yield Path(folder)
        finally:
            os.environ["TRIMODAL_CACHE"] = before


def main(*cases: Callable[[], None]) -> None:
    """Run the cases named on the command line, or all."""
    by_name = {case.__name__: case for case in cases}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No case {', '.join(sorted(unknown))}. Choose from: {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
