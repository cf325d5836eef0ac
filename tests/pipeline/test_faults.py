"""Interrupted runs, clusters with workers that are lost or unfit, and no network."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.support.cohorts import QUICK
from trimodal.corpora.corpus import Corpus, Item
from trimodal.encoders.base import Encoder, Gather
from trimodal.errors import MachineError, UserError
from trimodal.extraction.extract import extract_blocks
from trimodal.extraction.plan import plan_feature_sets
from trimodal.media.base import DECODERS
from trimodal.parallel import Pool
from trimodal.records import Features, Source

ROOT = Path(__file__).resolve().parents[2]
PEOPLE = 16
pytestmark = pytest.mark.skipif(os.name != "posix", reason="POSIX signals")

LAUNCH = """
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell passes it on as ignored
from trimodal.cli.main import main
from trimodal.encoders import ENCODERS
from trimodal.heads import HEADS
from trimodal.media.base import DECODERS
from tests.support.faulty_components import Letters, Obedient, Plodder
ENCODERS.register("letters", Letters); HEADS.register("plodder", Plodder); DECODERS.register("obedient", Obedient)
main()
"""


class Slow:
    """A run whose decoding and fitting take time, and log each item and fold as it starts."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        words = [f"{chr(97 + number)}{'x' * (number % 5)}" for number in range(PEOPLE)]
        table = pd.DataFrame({"participant": range(PEOPLE), "label": np.arange(PEOPLE) % 2, "transcript": words})
        table.to_csv(folder / "manifest.csv", index=False)
        (folder / "slow.toml").write_text(
            f'head = "plodder"\nsplit = {{folds = 4, repeats = 2}}\nevidence.permutations = 19\n[encoders.letters]\n'
            f'[media.text]\nkind = "obedient"\nseconds = 0.1\nlog = "{folder / "items"}"\n'
            f'[heads.plodder]\nlog = "{folder / "folds"}"\n'
        )

    def start(self, *arguments):
        command = ["run", self.folder / "slow.toml", "--data", self.folder, "--out", self.folder / "out", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TRIMODAL_CACHE": str(self.folder / "cache")}
        options = {"env": environment, "start_new_session": True, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", LAUNCH, *map(str, command)], **options)

    def finish(self, process):
        errors = process.communicate(timeout=600)[1]
        assert process.returncode == 0, errors
        return [(self.folder / "out" / name).read_bytes() for name in ("predictions.csv", "increments.csv")]

    def started(self, stage):
        return (self.folder / stage).read_text().split() if (self.folder / stage).exists() else []

    def wait_for(self, stage, count, process):
        wait_until(lambda: len(self.started(stage)) >= count or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    slow = Slow(tmp_path_factory.mktemp("undisturbed"))
    return slow.finish(slow.start())


@pytest.mark.parametrize("interruption", ["kill", "ctrl-c"])
def test_an_interrupted_run_resumes_where_it_was(interruption, undisturbed, tmp_path):
    slow = Slow(tmp_path)
    for stage, count in (("items", 9), ("folds", 5)):
        process = slow.start("--workers", "1")
        slow.wait_for(stage, count, process)
        children = psutil.Process(process.pid).children(recursive=True)
        if interruption == "kill":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=600)[1]
        wait_until(lambda children=children: all(map(has_ended, children)))
        assert process.returncode != 0 and (interruption == "kill" or "Traceback" not in errors), errors
        assert not (tmp_path / "out" / "run.json").exists()
    assert slow.finish(slow.start("--workers", "1")) == undisturbed
    # What had finished is not started again; only what was under way at the interruption is.
    assert all(slow.started("items").count(item) == 1 for item in slow.started("items")[:6])
    assert all(slow.started("folds").count(fold) == 1 for fold in slow.started("folds")[:3])


def test_a_cluster_that_loses_a_worker_gives_the_local_result(undisturbed, tmp_path):
    dask = [sys.executable, "-m", "dask"]
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", str(tmp_path / "scheduler.json")]
    options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "cwd": tmp_path, "stderr": subprocess.DEVNULL}
    scheduler = subprocess.Popen([*dask, "scheduler", "--port", "0", *shared], **options)
    workers = [subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *shared], **options) for _ in "ab"]
    try:
        wait_until(
            lambda: (tmp_path / "scheduler.json").exists() and (tmp_path / "scheduler.json").read_text().endswith("}")
        )
        slow = Slow(tmp_path / "run")
        process = slow.start("--cluster", json.loads((tmp_path / "scheduler.json").read_text())["address"])
        slow.wait_for("folds", 3, process)
        fitted_by = {int(pid) for pid in slow.started("folds.processes")}
        assert fitted_by <= {worker.pid for worker in workers}
        os.kill(fitted_by.pop(), signal.SIGKILL)
        assert slow.finish(process) == undisturbed
    finally:
        for server in (*workers, scheduler):
            server.kill()
            server.wait()


@pytest.fixture(scope="module")
def two_workers():
    """Workers in this process. The jobs below find out which one they are on."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, memory_limit=0, **options) as cluster:
        yield cluster.scheduler_address


def square_unless_on(unfit, number):
    from distributed import get_worker

    if get_worker().name in unfit:
        raise OSError("libcublas.so.12: cannot open shared object file")
    return number**2


def test_the_jobs_of_a_worker_that_cannot_do_them_go_to_the_others(two_workers, caplog):
    with Pool(cluster=two_workers) as pool:
        assert dict(pool.map(partial(square_unless_on, [0]), range(12))) == {n: n**2 for n in range(12)}
    assert "Other workers did the jobs of" in caplog.text and "libcublas" in caplog.text


class NeedsATable(Encoder):
    """The cluster's workers lack a file of its own, and one text needs that."""

    modality = "text"
    kinds = frozenset({"text"})

    def open(self):
        return Gather(self.encode)

    def encode(self, turns):
        from distributed import get_worker

        with suppress(ValueError):  # this is no worker of the cluster
            if turns[0].text == "rare" and get_worker():
                raise FileNotFoundError("table.bin")
        return Features(np.array([[len(turns[0].text)]]))


def test_what_fails_only_on_the_cluster_is_not_excluded(two_workers, tmp_path, empty_cache):
    items = []
    for word in ("a", "bb", "ccc", "rare"):
        (file := tmp_path / f"{word}.txt").write_text(word)
        items.append(Item(word, {"text": Source("text", file)}))
    corpus = Corpus(items)
    planned = plan_feature_sets(corpus, {"table": NeedsATable()}, {"text": DECODERS.build("text", {})})
    with Pool(1, cluster=two_workers) as pool:
        extraction = extract_blocks(corpus, planned, pool)
    assert extraction.blocks["text@table"].values.tolist() == [[1], [2], [3], [4]] and extraction.problems == []


def test_a_cluster_with_no_fit_worker_stops_with_the_cause(two_workers):
    with pytest.raises(MachineError, match=r"worker tcp://127.*libcublas"), Pool(cluster=two_workers) as pool:
        list(pool.map(partial(square_unless_on, [0, 1]), range(12)))


def test_a_port_that_is_not_a_schedulers_is_given_up(monkeypatch):
    monkeypatch.setattr("trimodal.cluster._TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UserError, match="no scheduler answered"):
        Pool(cluster=f"127.0.0.1:{silent.getsockname()[1]}")


def test_a_cluster_that_is_not_an_address_is_a_clear_error(tmp_path):
    process = Slow(tmp_path).start("--cluster", "nonsense://127.0.0.1")
    assert "dask scheduler" in process.communicate()[1] and process.returncode == 2


WATCH = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open(os.environ["CONNECTIONS"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("no network in this test")
sys.addaudithook(watch)
def announce():
    with open(os.environ["CONNECTIONS"], "a") as log:
        print("watching", file=log)
announce()
os.register_at_fork(after_in_child=announce)  # a fork inherits the hook
"""


def test_with_models_in_place_no_process_opens_a_connection(shared, hub_model, tmp_path, monkeypatch, cli):
    """Every encoder of `default` that has real weights here, on raw video, with the transcriber."""
    models = {
        "encoders.hubert.model": hub_model("facebook/wav2vec2-base-960h"),
        "encoders.bert.model": hub_model("sentence-transformers/all-MiniLM-L6-v2"),
        "encoders.symptoms.model": hub_model("sentence-transformers/all-MiniLM-L6-v2"),
        "encoders.whisper.model": hub_model("openai/whisper-tiny"),
        "transcriber.model": hub_model("openai/whisper-tiny"),
    }
    videos = sorted((shared / "data" / "grid").glob("*.mpg"))[:8]
    table = pd.DataFrame({"participant": range(8), "label": [0, 1] * 4, "video": videos, "language": "en"})
    table.to_csv(tmp_path / "manifest.csv", index=False)
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CONNECTIONS", str(tmp_path / "connections"))
    settings = [f"--set={key}={value}" for key, value in (QUICK | models | {"split.folds": 2}).items()]
    done = cli("run", "default", "--data", tmp_path, "--out", tmp_path / "out", *settings)
    logged = (tmp_path / "connections").read_text().splitlines()
    assert set(logged) == {"watching"} and len(logged) > 1
    assert "face+speech+text:cross_attention" in done.stdout
