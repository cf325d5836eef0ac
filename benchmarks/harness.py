"""Side-by-side timing. Run a file as `python -m benchmarks.NAME [CASE ...]` on an otherwise idle machine."""

import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from trimodal.cache.disk import RECORDINGS, cache_folder, cache_root
from trimodal.runtime import openvino, openvino_core

T = TypeVar("T")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
REPEATS = int(os.environ.get("REPEATS", "3"))
_scratch_folders: list[Path] = []


def timed(
    work: Callable[[], T], repeats: int = REPEATS, cached: bool = False, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, T]:
    """The median wall time in seconds, and the last result.

    Within `scratch`, each run starts with no recording in the cache, unless `cached`. Exported networks stay.
    """
    times = []
    for _ in range(repeats):
        if not cached and any(cache_root().is_relative_to(folder) for folder in _scratch_folders):
            shutil.rmtree(cache_folder(RECORDINGS))
        start = clock()
        result = work()
        times.append(clock() - start)
    return statistics.median(times), result


def processor_clock() -> float:
    """A `clock` for `timed`: the processor seconds of this process and of those that it has waited for."""
    return sum(os.times()[:4])


def timed_in_turns(sides: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each side's median wall time. They take turns, since a shared machine's speed drifts over minutes."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(REPEATS):
        for name, work in sides.items():
            times[name].append(timed(work, 1)[0])
            print(f"{name}: {times[name][-1]:.1f} s", file=sys.stderr, flush=True)
    return {name: statistics.median(own) for name, own in times.items()}


def call(*command: object) -> None:
    """Run a command in a new process, so that its start-up counts."""
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if finished.returncode:
        raise RuntimeError(f"{command} failed:\n{finished.stderr}")


trimodal_command = partial(call, sys.executable, "-m", "trimodal")


def watched(*command: object) -> tuple[float, int]:
    """Run a command once, for its seconds and the peak bytes of all its processes together."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    parent = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
            peak = max(peak, sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True))))
            process.wait(0.1)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, peak


def show(case: str, plain_seconds: float, our_seconds: float, agreement: str = "") -> None:
    """Print a row of the performance table."""
    ratio = plain_seconds / our_seconds
    print(f"| {case} | {plain_seconds:.3g} s | {our_seconds:.3g} s | {ratio:.1f} | {agreement} |", flush=True)


@cache
def peak_rate() -> float:
    """Floating-point operations a second in the best float32 matrix product on one core, by NumPy or by OpenVINO."""
    rows, size = 2048, 1024
    rng, ov = np.random.default_rng(0), openvino()
    matrix, weights = rng.random((rows, size), np.float32), rng.random((size, size), np.float32)
    given = ov.opset13.parameter(matrix.shape, np.float32)
    model = ov.Model([ov.opset13.matmul(given, weights, False, True)], [given])
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    request = openvino_core().compile_model(model, "CPU", settings).create_infer_request()
    ways = partial(np.matmul, matrix, weights), partial(request.infer, [matrix], share_inputs=True, share_outputs=True)
    with threadpool_limits(1):
        fastest = min(timed(way, 1, cached=True)[0] for way in ways * 20)
    return 2 * rows * size**2 / fastest


def show_rate(network: str, operations: float, seconds: float) -> None:
    """Print how near a network came to the peak on one core. A multiplication and an addition are two operations."""
    rate = operations / seconds
    print(f"| {network} | {rate / 1e9:.0f} of {peak_rate() / 1e9:.0f} GFLOP/s | {rate / peak_rate():.0%} |", flush=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, with an empty cache inside it."""
    before = os.environ.get("TRIMODAL_CACHE", "")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRIMODAL_CACHE"] = str(Path(folder) / "cache")
        _scratch_folders.append(Path(folder))
        try:
            yield Path(folder)
        finally:
            _scratch_folders.pop()
            os.environ["TRIMODAL_CACHE"] = before


def _processor() -> str:
    """Asked in another process, since a library that is loaded here would spare one side its import."""
    ask = "from trimodal.runtime import openvino_core as c; print(c().get_property('CPU', 'FULL_DEVICE_NAME'))"
    return subprocess.check_output([sys.executable, "-c", ask], text=True).strip()


def main(*cases: Callable[[], None]) -> None:
    """Run the cases named on the command line, or all."""
    by_name = {case.__name__: case for case in cases}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No case {', '.join(sorted(unknown))}. Choose from: {', '.join(by_name)}")
    print(f"{_processor()}, {os.cpu_count()} cores, Python {platform.python_version()}", flush=True)
    for name in sys.argv[1:] or by_name:
        by_name[name]()
