import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from firm_queue import Cron, Every, FirmError, Limit, LimitReached, ScheduleNotFound, current_job
from firm_queue.roles.scheduler import Scheduler
from firm_queue.schema import recurring_tasks
from tests.harness.command_line import firm, firm_json
from tests.harness.waiting import wait_until
from tests.queue.states import census

HOUR = timedelta(hours=1)


def hourly(**options):
    """Its last tick was half an hour ago."""
    return Every(hours=1, start=datetime.now(UTC) - 100.5 * HOUR, **options)


def go_back(sql, hours):
    """As if no scheduler had run for so long."""
    earlier = recurring_tasks.c.next_run - hours * 3600 * 10**6
    sql(sa.update(recurring_tasks).values(due_at=earlier).where(recurring_tasks.c.paused == 0))
    sql(sa.update(recurring_tasks).values(next_run=earlier))


def tick(queue):
    scheduler = Scheduler(queue._runtime(queue.settings))
    for _ in range(3):
        scheduler.tick()


@pytest.mark.parametrize(("missed", "count"), [("last", 1), ("skip", 0), ("all", 3)])
def test_l8_missed_ticks_run_as_the_schedule_says_and_none_from_before_it(
    queue, sql, ran, missed, count
):
    report = queue.job(lambda n: ran.append((n, current_job().tick)), name="report")
    added = queue.schedule("hourly", hourly(missed=missed), report.using(queue="q").prepare(7))
    tick(queue)
    assert census(queue) == {}
    for _ in range(2):  # the second time, each tick's row is there already
        go_back(sql, 3)
        tick(queue)
        queue.drain(threads=1)
    assert ran == [(7, added.next_run - hours * HOUR) for hours in range(count, 0, -1)]
    (shown,) = queue.schedules()
    assert (shown.next_run, shown.last_run) == (added.next_run, ran[-1][1] if ran else None)


def test_a_schedule_is_changed_paused_run_and_removed_at_run_time(queue, note, sql, engine, ran):
    timing = hourly()
    with engine.connect() as conn:
        queue.schedule("undone", timing, note.prepare(), conn=conn)
    first = queue.schedule("é", timing, note.prepare("old"))
    go_back(sql, 1)
    queue.schedule("é", timing, note.prepare("new"))  # the tick that is due stays so
    tick(queue)
    assert queue.pause_schedule("é").next_run is None
    go_back(sql, 2)
    assert queue.schedule("é", timing, note.prepare("by hand")).paused
    tick(queue)
    queue.run_schedule("é")
    assert asyncio.run(queue.aresume_schedule("é")).next_run == first.next_run
    tick(queue)
    queue.drain(threads=1)
    assert ran == ["new", "by hand"]

    cron = Cron("0 9 * * *", timezone="Asia/Tokyo")
    changed = asyncio.run(queue.aschedule("é", cron, note.prepare()))
    assert (changed.timing, changed.next_run) == (cron, next(cron.ticks()))
    with pytest.raises(ScheduleNotFound, match="undone"):
        queue.run_schedule("undone")
    assert [queue.unschedule("é"), asyncio.run(queue.aunschedule("é"))] == [True, False]
    assert queue.schedules() == []


def test_l8_a_schedule_in_code_runs_late_after_a_restart_and_stops_when_removed(make_queue, sql):
    timing, runs = hourly(), []

    def release(**options):
        queue = make_queue(heartbeat_interval=0.3, dead_after=1)
        queue.job(lambda: runs.append(1), name="shop.report", **options)
        return queue

    def stored():
        return sql(sa.select(recurring_tasks.c.due_at))

    old, new = release(schedule=timing), release()
    (shown,) = old.schedules()
    assert (shown.name, shown.in_code, shown.next_run) == (
        "shop.report",
        True,
        next(timing.ticks()),
    )
    with old.running():
        wait_until(stored)
    go_back(sql, 5)
    assert (old.drain(), new.schedules()[0].next_run < datetime.now(UTC)) == (0, True)
    with old.running():
        wait_until(lambda: runs)
        old.pause_schedule("shop.report")
        for queue in (old, new):
            with pytest.raises(FirmError, match="declared in code"):
                queue.unschedule("shop.report")
        old.resume_schedule("shop.report")
    go_back(sql, 9)
    with new.running():
        wait_until(lambda: new.schedules() == [])
        wait_until(lambda: not stored())
    assert runs == [1]


@pytest.mark.only("sqlite")
def test_a_pause_outlasts_a_deploy_and_the_scheduler_can_be_turned_off(make_queue, ran):
    def release(seconds, **settings):
        queue = make_queue(**settings)
        queue.job(lambda: None, name="report", schedule=Every(seconds=seconds))
        both = [Every(seconds=0.06), Every(seconds=0.03)]
        queue.job(lambda: ran.append(current_job().tick), name="sums", schedule=both)
        return queue

    release(0.01).pause_schedule("report")
    with (off := release(0.02, scheduler=False)).running():
        wait_until(off.workers)
    assert ran == []
    with (queue := release(0.02)).running():
        wait_until(lambda: len(ran) > 3)
    paused, *listed = queue.schedules()
    assert (paused.paused, paused.last_run, paused.timing.period.microseconds) == (
        True,
        None,
        20000,
    )
    assert ([one.name[:5] for one in listed], len(set(ran))) == (["sums#"] * 2, len(ran))


def test_l10_a_broken_schedule_or_a_full_limit_keeps_no_other_from_running(make_queue, sql, errors):
    queue = make_queue(on_error=errors.append)
    work = queue.job(lambda: None, name="work", limits=Limit(total=1))
    queue.schedule("broken", Cron("@hourly", "Europe/Berlin"), work.prepare())
    queue.schedule("capped", hourly(missed="all"), work.prepare())
    queue.schedule("unique", hourly(missed="all"), queue.by_name("a").using(unique=1).prepare())
    sql(
        sa.update(recurring_tasks).values(
            plan=sa.func.replace(recurring_tasks.c.plan, "Berlin", "X")
        )
    )
    go_back(sql, 2)
    tick(queue)
    assert "time zone" in str(errors.pop())
    assert census(queue) == {"ready": 2, "discarded": 1}


@pytest.mark.only("sqlite")
def test_a_change_keeps_a_due_tick_that_it_shares_and_a_deploy_brings_its_limits(make_queue, sql):
    old, new, start = make_queue(), make_queue(), datetime.now(UTC) - 100.5 * HOUR
    job = old.job(lambda: None, name="work").prepare()
    new.job(lambda: None, name="work", limits=Limit(total=1))
    old.schedule("a", Every(hours=1, start=start), job)
    go_back(sql, 1)
    old.schedule("a", Every(hours=2, start=start), job)
    tick(new)
    with pytest.raises(LimitReached):
        new.run_schedule("a")


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_a_caller_who_holds_one_schedules_label_stops_no_other(queue, note, engine, ran):
    capped = queue.job(lambda: ran.append("capped"), name="capped", limits=Limit(waiting=99))
    with engine.connect() as conn:
        capped.using(conn=conn).enqueue()
        for job in (capped, note):
            queue.schedule(job.name, Every(seconds=0.2), job.prepare())
        with queue.running():
            wait_until(lambda: len(ran) > 7, timeout=4.5)
            assert "capped" not in ran
            conn.rollback()
            wait_until(lambda: "capped" in ran)


@pytest.mark.only("sqlite")
def test_a_schedule_that_makes_no_sense_is_refused(untouched):
    job, daily = untouched.job(lambda: None, name="job", schedule=Cron("@daily")), Cron("@daily")
    for mistake, complaint in [
        (lambda: untouched.job(lambda: None, name="a", schedule="@daily"), "Cron or an Every"),
        (lambda: untouched.job(lambda x: None, name="a", schedule=daily), "without arguments"),
        (lambda: untouched.schedule("a", "@daily", job.prepare()), "Cron or an Every"),
        (lambda: untouched.schedule("a", daily, job), "prepare"),
        (lambda: untouched.schedule("job", daily, job.prepare()), "declared in code"),
    ]:
        with pytest.raises(FirmError, match=complaint):
            mistake()


@pytest.mark.only("sqlite")
def test_the_commands_manage_a_schedule(queue, url, monkeypatch):
    monkeypatch.setenv("FIRM_DATABASE_URL", url)

    def schedule(*arguments, status=0):
        return firm("queue", "schedule", *arguments, status=status)

    assert "either --cron or --every" in schedule("set", "a", "job", status=2).stderr
    schedule("set", "daily", "job", "--every", "15m")
    schedule(
        "set", "daily", "job", "--cron", "0 9 * * *", "--timezone", "Asia/Tokyo", "--args", "[1]"
    )
    schedule("pause", "daily")
    (listed,) = firm_json("queue", "schedules")
    assert (listed["timing"], listed["next_run"]) == ("0 9 * * * (Asia/Tokyo)", None)
    assert schedule("resume", "daily").stdout.endswith("00:00:00Z.\n")
    assert queue.get(schedule("run", "daily").stdout).args == (1,)
    assert "Did you mean 'daily'" in schedule("run", "dayly", status=1).stderr
    schedule("remove", "daily")
    assert firm("queue", "schedules").stdout == "There is no schedule.\n"
