from firm_audit import AuditLog

KEY = "a key for benchmarks, and nothing else"


def connect(url: str) -> AuditLog:
    audit = AuditLog(url, key=KEY)
    audit.migrate()
    return audit
