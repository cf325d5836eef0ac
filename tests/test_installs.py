"""The package works away from the checkout. Each install borrows this environment's dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    for folder in ("trimodal", "recipes", "splits"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def install(requirement, site):
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)
    options = {"env": os.environ | {"PYTHONPATH": str(site)}, "cwd": site.parent}
    assert str(site) in call(sys.executable, "-c", "import trimodal; print(trimodal.__file__)", **options)
    return lambda *arguments: call(sys.executable, site / "bin" / "trimodal", *arguments, **options)


def test_a_wheel_runs_the_demo(source, tmp_path):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)
    shutil.rmtree(source)
    trimodal = install(next((tmp_path / "dist").glob("*.whl")), tmp_path / "site")
    assert "Report:" in trimodal("demo")
    assert (tmp_path / "trimodal-demo" / "report.html").stat().st_size > 10_000


def test_a_git_url_runs_the_demo_and_brings_the_splits(source, tmp_path):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for step in (("init",), ("add", "."), ("commit", "-m", "Snapshot")):
        call(*git, *step)
    trimodal = install(f"git+{source.as_uri()}", tmp_path / "site")
    assert "modma-tridep" in trimodal("split", "list")
    assert "Report:" in trimodal("demo")


def test_help_imports_nothing_heavy():
    code = "import sys, trimodal.cli.main; print(sorted({'numpy', 'pandas', 'pydantic', 'torch'} & set(sys.modules)))"
    assert call(sys.executable, "-c", code).strip() == "[]"
