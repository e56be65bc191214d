import pytest

from firm_audit import AuditLog
from tests.audit.tampering import KEY, Tamperer


@pytest.fixture
def make_audit(url, errors):
    made = []

    def make(database=url, **settings):
        defaults = {"key": KEY, "on_error": errors.append, "timeout": 30, "seal": False}
        made.append(AuditLog(database, **defaults | settings))
        made[-1].migrate()
        return made[-1]

    yield make
    for audit in made:
        audit.close()


@pytest.fixture
def audit(make_audit):
    return make_audit()


@pytest.fixture
def tamper(engine):
    return Tamperer(engine)
