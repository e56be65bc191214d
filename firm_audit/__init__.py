"""An audit log in your own database: append-only, atomic with the change, and tamper-evident."""

from typing import TYPE_CHECKING

from firm_core.exports import export_lazily

if TYPE_CHECKING:
    from firm_audit.audit import AuditLog as AuditLog
    from firm_audit.errors import BadReference as BadReference
    from firm_audit.errors import KeyNeeded as KeyNeeded
    from firm_audit.errors import Tampered as Tampered
    from firm_audit.model.draft import Entry as Entry
    from firm_audit.model.event import Event as Event
    from firm_audit.model.ref import Ref as Ref
    from firm_audit.model.stats import Stats as Stats
    from firm_audit.model.verification import Verification as Verification
    from firm_core.errors import FirmError as FirmError
else:
    _HOMES = {
        "firm_core.errors": ["FirmError"],
        ".audit": ["AuditLog"],
        ".errors": ["BadReference", "KeyNeeded", "Tampered"],
        ".model.draft": ["Entry"],
        ".model.event": ["Event"],
        ".model.ref": ["Ref"],
        ".model.stats": ["Stats"],
        ".model.verification": ["Verification"],
    }
    export_lazily(globals(), _HOMES)
