"""Follows one page of the docs in the working directory, as a reader would.

A Python block that starts with `# name.py` is saved under that name, and any other is run. Each
`firm` line of a shell block is run too; `test_packaging` and CI cover `pip` and `make`.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FIRM = [sys.executable, "-m", "firm_contrib"]


def serve_briefly(command):
    with subprocess.Popen([*FIRM, *shlex.split(command)], stderr=subprocess.PIPE, text=True) as run:
        assert any("serves" in line for line in run.stderr), "it did not start"
        run.terminate()
        assert "Traceback" not in run.communicate()[1]
    assert run.returncode == 0


def follow_shell(block):
    for command in re.findall(r"^firm (.*)", block, re.MULTILINE):
        if re.match(r"(dashboard|metrics)(?!.*--once)", command):
            serve_briefly(f"{command} --port 0")
        elif command.split()[1:2] == ["start"]:
            serve_briefly(command)
        else:
            subprocess.run(f"{shlex.join(FIRM)} {command}", shell=True, check=True)


def follow(page):
    sys.path.insert(0, os.getcwd())
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text()):
        if language == "sh":
            follow_shell(block)
        elif saved := re.match(r"# (\w+\.py)\n", block):
            Path(saved[1]).write_text(block)
        else:
            exec(compile(block, page.name, "exec"), namespace)


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
