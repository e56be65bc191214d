"""What happens to a job that raises."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from firm_core.errors import ConfigurationError
from firm_core.quantities import Duration, count, seconds
from firm_core.text import refusing_unknown_options

Errors = type[BaseException] | Sequence[type[BaseException]]


def error_types(name: str, value: object) -> tuple[type[BaseException], ...]:
    types = tuple(value) if isinstance(value, list | tuple | set) else (value,)
    if not all(isinstance(one, type) and issubclass(one, BaseException) for one in types):
        raise ConfigurationError(f"{name} must be one or more exception classes, not {value!r}")
    return types


@refusing_unknown_options
@dataclass(frozen=True)
class Retry:
    """Run a job up to `attempts` times in all, while it raises one of the errors in `on`.

    The wait starts at `backoff` and doubles after each attempt, up to `max_backoff`. A random part
    of it, up to the share `jitter`, is taken off, so that jobs which failed together spread out.
    """

    attempts: int = 5
    _: KW_ONLY
    on: Errors = Exception
    backoff: Duration = 3
    max_backoff: Duration = 3600
    jitter: float = 0.25

    def __post_init__(self) -> None:
        object.__setattr__(self, "attempts", count("attempts", self.attempts))
        error_types("on", self.on)
        if not isinstance(self.jitter, int | float) or not 0 <= self.jitter <= 1:
            raise ConfigurationError(f"jitter must be from 0 to 1, not {self.jitter!r}")
        self.wait(1, chance=0)

    def covers(self, error: BaseException) -> bool:
        return isinstance(error, error_types("on", self.on))

    def wait(self, attempt: int, *, chance: float) -> float:
        """The seconds to wait after attempt number `attempt`. `chance` is from 0 to 1."""
        doubled = seconds("backoff", self.backoff) * 2.0 ** min(attempt - 1, 100)
        return min(doubled, seconds("max_backoff", self.max_backoff)) * (1 - self.jitter * chance)


def retry_rules(value: object) -> tuple[Retry, ...]:
    """The rules in `retry=`: none, one, a list, or just a number of attempts."""
    if isinstance(value, int) and not isinstance(value, bool):
        return (Retry(value),)
    rules = () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(rule, Retry) for rule in rules):
        raise ConfigurationError(
            f"retry must be a Retry, a list of them, or a number of attempts, not {value!r}"
        )
    return rules
