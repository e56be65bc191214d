"""An audit log in your own database: append-only, atomic with the change, and tamper-evident."""

lazy from firm_audit.audit import AuditLog as AuditLog
lazy from firm_audit.errors import BadReference as BadReference
lazy from firm_audit.errors import KeyNeeded as KeyNeeded
lazy from firm_audit.errors import Tampered as Tampered
lazy from firm_audit.model.draft import Entry as Entry
lazy from firm_audit.model.event import Event as Event
lazy from firm_audit.model.ref import Ref as Ref
lazy from firm_audit.model.stats import Stats as Stats
lazy from firm_audit.model.verification import Verification as Verification
lazy from firm_core.errors import FirmError as FirmError
