import heapq

import numpy as np
import pytest

from trimodal import terminal
from trimodal.time_left import TimeLeft

PACE = {"video": 0.1, "audio": 0.01}


def estimates_and_truth(work, workers, loading=0.0):
    """Simulates a pool. Each worker's first job of a kind takes `loading` longer."""
    now, running, loaded, waiting, seen = 0.0, [], set(), list(enumerate(work))[::-1], []
    left = TimeLeft(work, workers, warm_up=True, clock=lambda: now)

    def start(worker):
        if waiting:
            position, (kind, amount) = waiting.pop()
            heapq.heappush(
                running, (now + PACE[kind] * amount + loading * ((worker, kind) not in loaded), position, worker)
            )
            loaded.add((worker, kind))

    for worker in range(workers):
        start(worker)
    while running:
        now, position, worker = heapq.heappop(running)
        left.finish(position)
        start(worker)
        seen.append((left.seconds(), now))
    return [(estimate, now - then) for estimate, then in seen], now


def interviews(count):
    lengths = np.sort(np.random.default_rng(0).uniform(400, 2000, count))[::-1]
    return [(kind, length) for length in lengths for kind in PACE]


@pytest.mark.parametrize("workers", [1, 2, 16])
def test_the_estimate_holds_from_the_first_job_of_each_kind_although_the_longest_go_first(workers):
    seen, whole = estimates_and_truth(interviews(189), workers)
    assert seen[0][0] is None
    known = [(estimate, truth) for estimate, truth in seen if estimate is not None]
    assert len(known) >= len(seen) - 2 * workers
    assert max(abs(estimate - truth) for estimate, truth in known) < 0.02 * whole


def test_loading_a_model_is_not_expected_of_every_later_job():
    seen, _ = estimates_and_truth(interviews(189), 2, loading=60)
    estimate, truth = seen[12]
    assert estimate == pytest.approx(truth, rel=0.02)


def test_a_job_that_overtakes_the_queue_is_counted_but_not_timed():
    now = 0
    left = TimeLeft([("video", 1), ("video", 1), ("video", 1), ("text", 1)], clock=lambda: now)
    left.finish(3)
    now = 10
    left.finish(0)
    assert (left.done, left.seconds()) == (2, 20)


@pytest.mark.parametrize("quiet", [False, True])
def test_a_log_gets_the_time_left_unless_the_library_is_silent(monkeypatch, capsys, quiet):
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(terminal.console, "quiet", quiet)
    assert list(terminal.progress("abc", 3, "Encoding")) == ["a", "b", "c"]
    lines = [f"Encoding: {done} of 3 steps done, about 1 second left" for done in (1, 2)]
    assert capsys.readouterr().err.splitlines() == ([] if quiet else lines)


def test_an_overdue_last_job_is_not_said_to_take_a_second(monkeypatch, capsys):
    now = 0
    left = TimeLeft([("video", 1), ("video", 1), ("audio", 1)], 3, clock=lambda: now)

    def finished():
        nonlocal now
        for position, end in ((0, 1), (2, 601)):
            now = end
            yield position, None

    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(terminal.console, "quiet", False)
    list(terminal._showing(finished(), left, "Encoding"))
    assert capsys.readouterr().err.splitlines()[-1] == "Encoding: 2 of 3 steps done, 10 minutes longer than estimated"


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert list(terminal.progress("abc", 3, "Encoding [red]")) == ["a", "b", "c"]
    shown = capsys.readouterr().err
    assert "Encoding [red]" in shown
    assert "3 of 3 steps done" in shown


def test_a_process_without_a_standard_error_needs_none(monkeypatch):
    monkeypatch.setattr("sys.stderr", None)  # as under pythonw
    assert list(terminal.progress("abc", 3, "Encoding")) == ["a", "b", "c"]
