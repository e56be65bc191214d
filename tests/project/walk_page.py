"""Follows one page of the docs in the working directory, as a reader would.

A Python block that starts with `# name.py` is saved under that name, or added to the end of it if
that has a folder, and any other is run. So is each line of a shell block that starts with one of
`PROGRAMS`; `test_packaging` and CI cover `pip` and `make`.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PROGRAMS = {
    "firm": "-m firm_contrib",
    "django-admin": "-m django",
    "flask": "-m flask",
    "pytest": "-m pytest",
    "python": "",
}


def serve_briefly(command):
    with subprocess.Popen(shlex.split(command), stderr=subprocess.PIPE, text=True) as run:
        assert any("serves" in line for line in run.stderr), "it did not start"
        run.terminate()
        assert "Traceback" not in run.communicate()[1]
    assert run.returncode == 0


def follow_shell(block):
    for program, words in re.findall(rf"^({'|'.join(PROGRAMS)})\b(.*)", block, re.MULTILINE):
        command = f"{shlex.quote(sys.executable)} {PROGRAMS[program]} {words}"
        if re.match(r" (dashboard|metrics)(?!.*--once)", words):
            serve_briefly(f"{command} --port 0")
        elif re.search(r" (start|firm_worker)\b", words):
            serve_briefly(command)
        else:
            subprocess.run(command, shell=True, check=True)


def follow(page):
    sys.path.insert(0, os.getcwd())
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text()):
        if language == "sh":
            follow_shell(block)
        elif saved := re.match(r"# ([\w/]+\.py)\n", block):
            with open(saved[1], "a" if "/" in saved[1] else "w") as file:
                file.write(block)
        else:
            exec(compile(block, page.name, "exec"), namespace)


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
