"""The audit log's own errors. No message quotes an id or a name, which may be a person's."""

from firm_core.errors import ConfigurationError, FirmError


class BadReference(FirmError, ValueError, TypeError):
    """An actor or a subject has no id yet, or is of no form that names one."""


class KeyNeeded(ConfigurationError):
    """The log is signed with a key that this object lacks, so it must not seal, prune or erase."""


class Tampered(FirmError):
    """The log is not as it was written."""

    def __init__(self, problem: str, position: int | None = None) -> None:
        super().__init__(problem)
        #: Of the first event that is in doubt, if it has one.
        self.position = position
