"""A head start for the workers of a command that encodes recordings."""

import gc
from importlib import import_module


def start_early(workers: int | None, cluster: str | None = None) -> None:
    """Import what both the command and its workers need, and fork them before pandas brings threads in."""
    if cluster:
        return
    from trimodal.cache.models import hub_client
    from trimodal.processes import fork_workers

    for name in ("trimodal.extraction.worker", "scipy.fft"):
        import_module(name)
    _ = hub_client().snapshot_download
    gc.freeze()  # or each worker's collections would copy all that has been imported
    fork_workers(workers)
