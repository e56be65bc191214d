import dataclasses
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from firm_contrib.cli import main
from firm_contrib.metrics import MEANINGS
from firm_dashboard.settings import Settings as DashboardSettings
from firm_queue.events import LEVELS
from tests.project import walk_page

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search("```python|\nfirm ", page.read_text())]


def run(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("DASHBOARD_PASSWORD", "only for this test")
    run(walk_page.__file__, page, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        if path.endswith((".png", ".py", ".svg")):
            assert (page.parent / path).exists()
            continue
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.M)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]


def text(name):
    return (ROOT / "docs" / name).read_text()


def section(name, heading):
    return text(name).partition(f"\n## {heading.title()}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize("package", ["queue", "cache", "channel", "audit"])
def test_the_docs_name_every_setting_and_command(package):
    fields = dataclasses.fields(import_module(f"firm_{package}.settings").Settings)
    assert [
        f.name for f in fields if f"| `{f.name}` |" not in section("settings.md", package)
    ] == []
    listed = re.findall(rf"`(?:firm {package} )?(\w+)", section("commands.md", package))
    assert set(main.commands[package].commands) - set(listed) == set()


def test_the_docs_name_every_other_command_variable_and_metric():
    fields = dataclasses.fields(DashboardSettings)
    assert [
        f.name for f in fields if f"| `{f.name}` |" not in section("settings.md", "dashboard")
    ] == []
    assert [name for name in main.commands if f"`firm {name}" not in text("commands.md")] == []
    sources = "".join(path.read_text() for path in ROOT.glob("firm_*/**/*.py"))
    variables = set(re.findall(r'"(FIRM_[A-Z_]*[A-Z])"', sources))
    assert [name for name in variables if f"`{name}`" not in text("settings.md")] == []
    assert [name for name in MEANINGS if f"`{name}`" not in text("monitoring.md")] == []


@pytest.mark.parametrize("package", ["queue", "cache", "channel", "audit", "dashboard"])
def test_the_settings_page_has_each_default_right_and_nothing_that_is_gone(package):
    kind = import_module(f"firm_{package}.settings").Settings
    fields = {field.name: field for field in dataclasses.fields(kind)}
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", section("settings.md", package), re.M)
    assert [name for name, _ in rows] == [name for name, _ in rows if name in fields]
    for name, written in rows:
        value = re.sub(r" ([smhd]|[kMG]i?B)(inutes?|ours?|ays?)?$", r"\1", written.strip("`"))
        if written in ("none", "for ever"):
            assert not fields[name].default, name
        else:
            assert (
                fields[name].metadata["parse"](name, value.replace(",", "")) == fields[name].default
            )


def test_the_docs_name_every_event():
    assert [name for name in LEVELS if f"`{name}`" not in text("hooks.md")] == []
