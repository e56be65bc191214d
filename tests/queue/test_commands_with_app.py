"""The commands that import an application, as real processes in its directory."""

import subprocess
import sys
from contextlib import closing

import pytest

from firm_contrib.cli import main
from firm_queue import Queue
from tests.harness.command_line import firm
from tests.queue.states import census

JOBS = """
import enum
from firm_queue import Queue

queue = Queue(queues="from-code")

class Color(enum.Enum):
    RED = "red"

@queue.job(queue="from-code")
def paint(color: Color):
    print(color)

if __name__ == "__main__":
    print(paint.enqueue(Color.RED).name)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/jobs.py").write_text(JOBS)
    (tmp_path / "pinned.py").write_text(
        "from firm_queue import Queue\na, b = Queue('sqlite:///a.db'), Queue('sqlite:///b.db')"
    )
    (tmp_path / "broken.py").write_text("import no_such_dependency")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Queue(tmp_path / "firm.db")) as queue:
        yield queue
    for name in ("shop", "shop.jobs", "pinned"):
        sys.modules.pop(name, None)


def python(*arguments, status=0):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def process(*arguments, status=0):
    # -P keeps the working directory off the path, as it is for the installed command.
    return python("-P", "-m", "firm_contrib", *arguments, status=status)


def test_help_covers_every_command_and_imports_no_sqlalchemy():
    commands = [
        [],
        ["migrate"],
        *([group] for group in ("queue", "cache", "channel", "audit")),
        *(
            [group, c]
            for group in ("queue", "cache", "channel", "audit")
            for c in main.commands[group].commands
        ),
    ]
    printed = python(
        "-c",
        "import sys; from firm_contrib.cli import main\n"
        f"for command in {commands}: main([*command, '--help'], standalone_mode=False)\n"
        "assert not {'sqlalchemy', 'alembic'} & set(sys.modules)",
    )
    assert printed.stdout.count("Usage:") == len(commands) > 10
    assert "--shutdown-grace" in printed.stdout


def test_version_is_the_distributions():
    assert firm("--version").stdout.startswith("firm, version 0.")


def test_a_job_that_a_script_enqueues_is_run_by_drain_under_its_importable_name(project):
    for script in (["shop/jobs.py"], ["-m", "shop.jobs"]):
        assert python(*script).stdout == "shop.jobs.paint\n"
    project.by_name("shop.jobs.paint").using(queue="from-code").enqueue("blue")
    drained = process("queue", "drain", "shop/jobs.py", "--threads", "1")
    assert drained.stdout == "Color.RED\nColor.RED\nRan 3 jobs.\n"
    assert "ERROR" in drained.stderr
    assert "firm.db (from default)" in drained.stderr
    assert census(project) == {"finished": 2, "failed": 1}


def test_a_flag_beats_a_variable_which_beats_the_code(project, monkeypatch):
    for name in ("from-code", "from-variable", "from-flag"):
        project.by_name("shop.jobs.paint").using(queue=name).enqueue("red")
    monkeypatch.setenv("FIRM_APP", "shop.jobs:queue")
    monkeypatch.setenv("FIRM_QUEUE_QUEUES", "from-variable")
    monkeypatch.setenv("FIRM_QUEUE_THREDS", "1")
    quiet = process("queue", "drain", "--queues", "from-flag", "--log-level", "error")
    assert [job.queue for job in project.jobs(state="finished")] == ["from-flag"]
    assert quiet.stderr.splitlines() == [
        "Unknown variable 'FIRM_QUEUE_THREDS'. Did you mean 'FIRM_QUEUE_THREADS'?"
    ]
    process("queue", "drain")
    assert [job.queue for job in project.jobs(state="ready")] == ["from-code"]


def test_with_the_app_enqueue_applies_the_jobs_defaults_and_checks(project):
    def enqueue(*arguments, status=0):
        return firm("queue", "enqueue", "--app", "shop.jobs", *arguments, status=status)

    job = project.get(enqueue("shop.jobs.paint", "--args", '["red"]').stdout)
    assert (job.queue, job.args) == ("from-code", ("red",))
    assert "'color'" in enqueue("shop.jobs.paint", status=1).stderr
    assert "'blue'" in enqueue("shop.jobs.paint", "--kwargs", '{"color": "blue"}', status=2).stderr
    assert census(project) == {"ready": 1}
    assert "Did you mean 'shop.jobs.paint'?" in enqueue("shop.jobs.pant").stderr


def test_the_database_flag_reaches_an_app_that_names_none(project, tmp_path):
    firm("migrate", "--app", "shop.jobs:queue", "--database-url", "sqlite:///flag.db")
    firm("migrate", "--app", "pinned:b")
    assert {path.name for path in tmp_path.glob("*.db")} == {"flag.db", "b.db"}
    firm("migrate", "--app", "pinned")
    assert (tmp_path / "a.db").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--app", "shop.job:queue"], "Cannot import 'shop.job'"),
        (["--app", "shop.jobs:paint"], "Did you mean shop.jobs:queue?"),
        (["--app", "shop"], "shop has none"),
        (["--app", "pinned"], "Did you mean pinned:a or pinned:b?"),
        (["--app", "../jobs"], "must look like shop.jobs:queue"),
        (["--app", "pinned:a", "--database-url", "sqlite:///c.db"], "in code, which wins"),
        (["--app", "shop.jobs", "--database-url", ""], "--database-url is empty"),
    ],
)
def test_an_app_that_cannot_be_used_is_explained(project, tmp_path, arguments, message):
    assert message in firm("queue", "counts", *arguments, status=1).stderr
    assert list(tmp_path.glob("*.db")) == []


def test_an_error_in_the_apps_own_import_keeps_its_traceback(project):
    with pytest.raises(ModuleNotFoundError, match="no_such_dependency"):
        firm("queue", "counts", "--app", "broken")


@pytest.mark.parametrize("command", ["start", "drain"])
def test_a_bad_flag_stops_a_worker_command_before_it_starts(project, command):
    refused = firm("queue", command, "shop.jobs", "--threads", "0", status=1)
    assert "--threads must be a whole number" in refused.stderr
    assert "--threads" in firm("queue", command, "shop.jobs", "--thread", "1", status=2).stderr
