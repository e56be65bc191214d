"""A trial sets up a sandbox, runs steps in it, checks the result and returns named figures."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.contenders import Contender
from benchmarks.databases import Database

Figures = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """Equal trials are one trial, so rows that read the same run share it."""

    function: Callable[..., Figures]
    contender: Contender
    database: Database
    arguments: tuple[object, ...] = ()
    repeats: bool = True

    def run(self) -> Figures:
        return self.function(self.contender, self.database, *self.arguments)

    def __str__(self) -> str:
        arguments = ", ".join(map(str, self.arguments))
        call = f"{self.function.__name__}({arguments})"
        return f"{self.database.title}, {self.contender.title}, {call}"
