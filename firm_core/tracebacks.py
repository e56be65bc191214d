"""An exception as text of bounded size, whatever its own methods do."""

import traceback
from operator import attrgetter
from types import TracebackType
from typing import Any

from firm_core.text import storable

LONGEST_MESSAGE = 2_000
LONGEST_TRACEBACK = 16_000

_PLACE = attrgetter("filename", "name", "lineno", "end_lineno", "colno", "end_colno", "line")
_MOST_PLACES = 1000
_formatted: dict[object, str] = {}


def message_of(error: BaseException) -> str:
    try:
        return storable(str(error), LONGEST_MESSAGE)
    except Exception:
        return "<exception str() failed>"


class _Stack(traceback.StackSummary):
    """Python parses a frame's line to underline it, and failures come in crowds at one place."""

    def format_frame_summary(self, frame_summary: traceback.FrameSummary, **options: Any) -> str:
        key = _PLACE(frame_summary)
        if (text := _formatted.get(key)) is None:
            if len(_formatted) >= _MOST_PLACES:
                _formatted.clear()
            text = _formatted[key] = super().format_frame_summary(frame_summary, **options)
        return text


def traceback_of(error: BaseException, frames: TracebackType | None) -> str:
    try:
        report = traceback.TracebackException(type(error), error, frames, compact=True)
        report.stack = _Stack(report.stack)
        pieces = list(report.format())
    except Exception:  # its __getattr__, or a field of a SyntaxError, is not what Python expects
        pieces = [*traceback.format_tb(frames), f"{type(error).__name__}: {message_of(error)}\n"]
    # Each piece is cut first, so that a huge message cannot push the frames out.
    text = "".join(storable(piece, LONGEST_MESSAGE) for piece in pieces)
    return storable(text, LONGEST_TRACEBACK)
