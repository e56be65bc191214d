"""What stands in place of a value, because None is one."""

import enum
from typing import Final


class Absent(enum.Enum):
    MISS = enum.auto()
    #: The database did not answer.
    FAILED = enum.auto()


MISS: Final = Absent.MISS
FAILED: Final = Absent.FAILED
