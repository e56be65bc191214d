"""An exception as text of bounded size, whatever its own methods do."""

import traceback
from types import TracebackType

from firm_core.text import storable

LONGEST_MESSAGE = 2_000
LONGEST_TRACEBACK = 16_000


def message_of(error: BaseException) -> str:
    try:
        return storable(str(error), LONGEST_MESSAGE)
    except Exception:
        return "<exception str() failed>"


def traceback_of(error: BaseException, frames: TracebackType | None) -> str:
    try:
        pieces = traceback.format_exception(type(error), error, frames)
    except Exception:  # its __getattr__, or a field of a SyntaxError, is not what Python expects
        pieces = [*traceback.format_tb(frames), f"{type(error).__name__}: {message_of(error)}\n"]
    # Each piece is cut first, so that a huge message cannot push the frames out.
    text = "".join(storable(piece, LONGEST_MESSAGE) for piece in pieces)
    return storable(text, LONGEST_TRACEBACK)
