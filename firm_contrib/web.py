"""What the web frameworks' integrations share."""

import os
import re
import sys
import traceback
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from firm_audit import AuditLog
lazy from firm_contrib.cli import main

_REQUEST_ID = re.compile(r"[\w.:=+/@-]{1,200}", re.ASCII)


def request_scope(
    audit: AuditLog, actor: Callable[[], object], request_id: str | None, address: str | None
) -> AbstractContextManager[None]:
    """It leaves out the path, which may hold a token. A client chooses its own `request_id`."""
    is_usable = request_id and _REQUEST_ID.fullmatch(request_id)
    return audit.context(
        actor=actor,
        correlation_id=request_id if is_usable else uuid.uuid4().hex,
        context={"address": address[:100]} if address else None,
    )


def is_within(function: Callable[..., object]) -> bool:
    """Whether it is among our callers. Code that loads the user may record an event itself."""
    return any(frame.f_code is function.__code__ for frame, _ in traceback.walk_stack(None))


def run_command(arguments: Sequence[str], app: str, name: str, **options: Any) -> Any:
    """`firm`, on the objects of the module `app`, which each worker process imports for itself."""
    own = [path for path in sys.path if not path.startswith((sys.prefix, sys.base_prefix))]
    os.environ.update(FIRM_APP=app, FIRM_APP_PATH=os.pathsep.join(own))
    return main.main(arguments, prog_name=name, **options)
