"""The triggers with which the database refuses a stray UPDATE or DELETE.

They let through only what has the shape of our own three writes: giving a position, erasing, and
deleting behind the mark. They stop accidents. Against intent there is `verify`.
"""

_TABLES = ("firm_audit_events", "firm_audit_seals")
_KEPT = ["id", "created_at", "uid", "action", "signature"]
_MESSAGE = "The audit log is append-only. To remove data, use firm audit prune or erase."
_MARK = "(SELECT trimmed FROM firm_audit_marks WHERE id = 1)"
_IS = {"sqlite": "IS", "postgresql": "IS NOT DISTINCT FROM", "mysql": "<=>"}


def triggers(dialect: str) -> dict[str, list[str]]:
    def same(*columns: str) -> str:
        return " AND ".join(f"(NEW.{name} {_IS[dialect]} OLD.{name})" for name in columns)

    numbering = "OLD.position IS NULL AND NEW.position IS NOT NULL"
    erasing = f"NEW.salts <> OLD.salts AND NOT {same('erased_by')} AND {same('position')}"
    events, seals = _TABLES
    allowed = {
        (events, "UPDATE"): f"{same(*_KEPT)} AND (({numbering}) OR ({erasing}))",
        (events, "DELETE"): f"OLD.position <= {_MARK}",
        (seals, "UPDATE"): "FALSE",
        (seals, "DELETE"): f"OLD.last_position <= {_MARK}",
    }
    if dialect == "postgresql":
        allowed |= {(table, "TRUNCATE"): "FALSE" for table in _TABLES}
    write = {"sqlite": _sqlite, "postgresql": _postgresql, "mysql": _mysql}[dialect]
    found = {}
    for (table, verb), condition in allowed.items():
        name = f"{table}_no_{verb.lower()}"
        found[name] = write(name, f"BEFORE {verb} ON {table}", f"({condition}) IS NOT TRUE")
    return found


def _sqlite(name: str, moment: str, refused: str) -> list[str]:
    body = f"BEGIN SELECT RAISE(ABORT, '{_MESSAGE}'); END"
    return [f"CREATE TRIGGER {name} {moment} WHEN {refused} {body}"]


def _mysql(name: str, moment: str, refused: str) -> list[str]:
    body = f"IF {refused} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{_MESSAGE}'; END IF"
    return [f"CREATE TRIGGER {name} {moment} FOR EACH ROW {body}"]


def _postgresql(name: str, moment: str, refused: str) -> list[str]:
    each = "STATEMENT" if "TRUNCATE" in moment else "ROW"
    # WHEN saves the call of the function, but takes no subquery.
    when, test = ("TRUE", refused) if "SELECT" in refused else (refused, "TRUE")
    return [
        f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
        "SET search_path FROM CURRENT AS $$ "
        f"BEGIN IF {test} THEN RAISE EXCEPTION '{_MESSAGE}'; END IF; RETURN OLD; END $$",
        f"CREATE TRIGGER {name} {moment} FOR EACH {each} WHEN ({when}) EXECUTE FUNCTION {name}()",
    ]
