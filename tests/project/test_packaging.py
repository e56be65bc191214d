"""The project works when it is installed, away from its checkout and without any extra."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
APP = """
from firm_queue import Queue

queue = Queue()

@queue.job
def greet(name: str) -> None:
    print("hello", name)
"""


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def a_wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=ROOT)  # by way of the sdist
    return next(folder.glob("*.whl"))


def a_git_url(folder):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [a_wheel, a_git_url])
def test_an_install_migrates_and_runs_a_job(source, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip, firm = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/firm"
    run(pip, "install", "--quiet", source(tmp_path / "dist"), cwd=tmp_path)
    (tmp_path / "shop.py").write_text(APP)

    assert "Applied 0001" in run(firm, "migrate", cwd=tmp_path)
    run(firm, "queue", "enqueue", "shop.greet", "--args", '["you"]', cwd=tmp_path)
    assert "hello you" in run(firm, "queue", "drain", "shop:queue", cwd=tmp_path)
    assert json.loads(run(firm, "queue", "counts", "--json", cwd=tmp_path))["finished"] == 1

    assert json.loads(run(firm, "cache", "stats", "--json", cwd=tmp_path))["entries"] == 0
    assert json.loads(run(firm, "channel", "stats", "--json", cwd=tmp_path))["messages"] == 0
    assert json.loads(run(firm, "audit", "verify", "--json", cwd=tmp_path))["ok"]
    encrypted = "from firm_cache import Cache; Cache(encryption_keys='x' * 32)"
    refusal = run(firm.with_name("python"), "-c", encrypted, cwd=tmp_path, status=1)
    assert "firm-solid[encryption]" in refusal
    refusal = run(firm, "migrate", "--database-url", "postgres:///shop", cwd=tmp_path, status=1)
    assert "firm-solid[postgres]" in refusal
    assert "firm-solid[dashboard]" in run(firm, "dashboard", cwd=tmp_path, status=1)
    assert "firm-solid[metrics]" in run(firm, "metrics", cwd=tmp_path, status=1)
    assert "No problem" in run(firm, "doctor", cwd=tmp_path)
    (installed,) = tmp_path.glob("venv/lib/*/site-packages")
    assert (installed / "firm_queue/py.typed").exists()
    for asset in ("static/app.css", "static/app.js", "templates/frame.html"):
        assert (installed / "firm_dashboard" / asset).exists()
    assert not (installed / "firm").exists()
