import pickle
from datetime import datetime, timedelta

from django.tasks import TaskResultStatus, default_task_backend, signals
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.test import TestCase, override_settings
from django.utils import timezone

from firm_contrib.django import TaskBackend, queue
from firm_contrib.testing import Harness
from shop import tasks
from shop.tasks import echo, fail, ran


class Tasks(TestCase):
    def setUp(self):
        self.firm = self.enterContext(Harness())
        ran.clear()

    def heard(self):
        heard = []

        def hear(sender, signal, task_result):
            heard.append((sender, names[signal], task_result.id, task_result.status))

        names = {getattr(signals, f"task_{n}"): n for n in ("enqueued", "started", "finished")}
        for signal in names:
            signal.connect(hear)
            self.addCleanup(signal.disconnect, hear)
        return heard

    def test_a_result_goes_from_ready_to_successful(self):
        heard, result = self.heard(), echo.enqueue((1, 2), by={3: b"four"})
        assert (result.status, result.attempts, result.backend) == ("READY", 0, "default")
        assert (result.args, result.kwargs) == ([[1, 2]], {"by": {"3": "four"}})
        assert (result.started_at, result.finished_at, result.task) == (None, None, echo)
        assert echo.get_result(result.id).task == echo
        with self.assertRaisesMessage(ValueError, "not finished"):
            _ = result.return_value

        self.firm.drain()
        result.refresh()

        assert (result.status, result.attempts, result.errors) == ("SUCCESSFUL", 1, [])
        assert result.return_value == [[[1, 2]], {"by": {"3": "four"}}]
        assert result.enqueued_at <= result.started_at == result.last_attempted_at
        assert result.enqueued_at <= result.finished_at
        steps = [("enqueued", "READY"), ("started", "RUNNING"), ("finished", "SUCCESSFUL")]
        assert heard == [(TaskBackend, name, result.id, status) for name, status in steps]
        assert pickle.loads(pickle.dumps(result)) == result

    def test_a_failure_keeps_its_error_and_is_logged_as_django_does(self):
        heard, result = self.heard(), fail.enqueue()
        with self.assertLogs("django.tasks", "ERROR") as logs, self.assertLogs("firm.queue"):
            self.firm.drain(raising=False)
        result.refresh()

        assert (result.status, result.is_finished, result.attempts) == ("FAILED", True, 1)
        assert result.errors[0].exception_class is LookupError
        assert "no such thing" in result.errors[0].traceback
        assert logs.records[0].exc_info[0] is LookupError
        assert heard[-1][1:] == ("finished", result.id, TaskResultStatus.FAILED)

    def test_a_discard_and_too_large_a_value_are_failures_too(self):
        heard, _ = self.heard(), (fail.enqueue(True), tasks.unserialisable.enqueue(2**20))
        with self.assertLogs("django.tasks"), self.assertLogs("firm.queue"):
            self.firm.drain(raising=False)
        assert [status for _, name, _, status in heard if name == "finished"] == ["FAILED"] * 2

    def test_what_is_not_json_is_refused(self):
        for bad in (datetime.now(), object(), float("nan")):
            with self.assertRaises((TypeError, ValueError)):
                echo.enqueue(bad)
        with self.assertRaisesMessage(TypeError, "order_id"):
            tasks.ship.enqueue()
        self.firm.assert_not_enqueued()
        tasks.unserialisable.enqueue()
        with self.assertRaises(TypeError), self.assertLogs("firm"), self.assertLogs("django"):
            self.firm.drain()

    def test_a_higher_priority_runs_first_and_a_deferred_task_waits(self):
        later = self.firm.now + timedelta(hours=1)
        deferred = echo.using(run_after=later, queue_name="mail", priority=100).enqueue("later")
        for priority in (-100, 0, 100):
            echo.using(priority=priority).enqueue(priority)
        task = echo.get_result(deferred.id).task
        assert (task.run_after, task.queue_name, task.priority) == (later, "mail", 100)

        self.firm.drain()
        assert ran == [(100,), (0,), (-100,)]
        self.firm.travel(hours=1, seconds=1)
        assert self.firm.drain() == 1

    @override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
    def test_without_time_zones_times_are_local(self):
        later = timezone.now() + timedelta(hours=1)
        result = echo.get_result(echo.using(run_after=later).enqueue().id)
        assert result.task.run_after == later
        assert abs(result.enqueued_at - timezone.now()) < timedelta(minutes=1)

    def test_the_context_counts_attempts(self):
        result = tasks.third_time.enqueue("lucky")
        with self.assertLogs("firm.queue"):
            for status in ("READY", "READY", "SUCCESSFUL"):
                assert self.firm.drain(raising=False) == 1
                result.refresh()
                assert result.status == status
                self.firm.travel(hours=1)
        assert result.return_value == ["lucky", result.id, 2]
        assert result.attempts == 3
        assert result.started_at < result.last_attempted_at

    def test_limits_and_schedules_apply(self):
        for account in "aab":
            tasks.limited.enqueue(account)
        assert self.firm.drain() == 2
        self.firm.travel(days=366)
        assert self.firm.drain() == 2
        assert ran == ["new year"]

    def test_wrong_ids_and_queues_raise_djangos_errors(self):
        for wrong in ("", "nonsense", 7, "0" * 24, tasks.plain.enqueue(1).id):
            with self.assertRaises(TaskResultDoesNotExist):
                default_task_backend.get_result(wrong)
        with self.assertRaises(TaskResultMismatch):
            fail.get_result(echo.enqueue().id)
        with self.assertRaises(InvalidTask):
            echo.using(queue_name="nowhere")

    def test_a_cancelled_task_has_failed(self):
        queue.cancel((result := echo.enqueue()).id)
        assert echo.get_result(result.id).status == "FAILED"
