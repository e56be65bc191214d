"""Finding the programs that tests run."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path


class MissingProgram(Exception):
    """Says what is not installed and how to get it."""


def find(name: str, also: Iterable[Path] = ()) -> list[Path]:
    """Every program of this name, in PATH order."""
    # Debian keeps servers in sbin, which is not on an ordinary user's PATH.
    directories = [*os.get_exec_path(), "/usr/sbin", *also]
    return [Path(path) for d in directories if (path := shutil.which(name, path=d))]


def require(name: str, *, package: str) -> Path:
    if found := find(name):
        return found[0]
    raise MissingProgram(f"{name} (install {package})")


@cache
def version(program: Path) -> str:
    # MySQL and MariaDB read option files even for --version.
    isolation = ["--no-defaults"] if program.name.startswith(("mysqld", "mariadbd")) else []
    return subprocess.check_output([program, *isolation, "--version"], text=True)


def postgres() -> Path:
    newest_first = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"),
        key=lambda path: [int(number) for number in re.findall(r"\d+", path.parent.name)],
        reverse=True,
    )
    if found := find("postgres", newest_first):
        return found[0].resolve()
    raise MissingProgram("postgresql (install postgresql, or set TEST_POSTGRESQL_URL)")


def mariadbd() -> Path:
    if (found := find("mariadbd")) and find("mariadb-install-db"):
        return found[0]
    raise MissingProgram("mariadb (install mariadb-server, or set TEST_MARIADB_URL)")


def mysqld() -> Path:
    if named := os.environ.get("TEST_MYSQLD"):
        path = shutil.which(named)
        if path is None or "MariaDB" in version(Path(path)):
            raise ValueError(f"TEST_MYSQLD={named} is not MySQL's mysqld. Correct or unset it.")
        return Path(path).absolute()
    for program in find("mysqld"):
        if "MariaDB" not in version(program):
            return program
    raise MissingProgram("mysql (put MySQL's mysqld on PATH, or set TEST_MYSQLD or TEST_MYSQL_URL)")
