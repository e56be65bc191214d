"""Lets a snapshot act through the queue that it came from."""

from typing import Any, Self

from firm_core.errors import ConfigurationError


class Bound:
    """The queue is no field, so `==`, `asdict` and pickle leave it out."""

    __slots__ = ("_bound_to",)

    def _bind(self, queue: object) -> Self:
        object.__setattr__(self, "_bound_to", queue)
        return self

    @property
    def _queue(self) -> Any:
        if (queue := getattr(self, "_bound_to", None)) is None:
            raise ConfigurationError(
                "This snapshot is a copy, and has no queue. Get a new one from the queue by its id."
            )
        return queue
