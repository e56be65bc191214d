"""The short form."""

import pytest

from tests.campaign.campaign import Plan, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


def test_every_guarantee_holds_through_each_kind_of_fault(kind, tmp_path):
    report = run(Plan(kind, jobs=2000, faults=10, seed=1), tmp_path)

    assert report.breaches == {}
    assert report.figures["jobs"] >= 2000
    assert report.faults.total() == 10


@pytest.mark.only("postgresql")
def test_the_checker_finds_each_fault_of_a_broken_build(kind, tmp_path):
    report = run(Plan(kind, jobs=5000, faults=0, seed=1, broken=True), tmp_path)

    assert set(report.breaches) >= {
        "each_write_is_whole_or_absent",
        "each_job_ran_and_has_one_final_state",
        "each_repeat_follows_a_crash",
        "each_effect_happened_once",
        "live_workers_kept_the_limits",
        "no_message_was_missed_or_reordered",
        "the_cache_gave_nothing_stale",
        "the_audit_log_verifies",
    }
