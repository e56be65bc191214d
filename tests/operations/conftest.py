from tests.dashboard.conftest import packages, stocked  # noqa: F401
