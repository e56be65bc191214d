"""The unrelated `firm-audit` 1.0 from PyPI."""

from firm.audit import AuditLog

from benchmarks.contenders.firm_1_engines import database


def connect(url: str) -> AuditLog:
    return AuditLog(**database(url))
