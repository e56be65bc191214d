import pytest

from tests.frameworks.conftest import HERE

pytestmark = pytest.mark.slow


def test_a_users_tests_each_get_an_empty_database_and_never_the_real_one(project, url, kind):
    if kind != "sqlite":
        project.env["SHOP_TEST_URL"] = url

    output = project.copy(HERE / "plugin_site").run("-m", "pytest", "--rootdir=.")

    assert "9 passed" in output
    assert list(project.folder.glob("*.db")) == []


def test_a_run_that_does_not_use_it_imports_nothing(project):
    (project.folder / "test_it.py").write_text(
        "import sys\ndef test_it(): assert not {'sqlalchemy', 'firm_core'} & set(sys.modules)"
    )
    assert "1 passed" in project.run("-m", "pytest", "--rootdir=.")
