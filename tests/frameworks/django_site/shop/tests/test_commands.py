import io
import json
import os
import signal

from django.core.management import CommandError, call_command
from django.test import TransactionTestCase

from firm_contrib.django import audit, channel, queue
from shop.tasks import echo


def firm(*words):
    call_command("firm", *words, stdout=(output := io.StringIO()))
    return output.getvalue()


class CallCommand(TransactionTestCase):
    def test_the_output_goes_to_the_callers_stream(self):
        job = firm("queue", "enqueue", "shop.tasks.echo", "--priority", 3).strip()
        assert queue.get(job).priority == 3
        audit.record("seen")
        assert json.loads(firm("audit", "export").splitlines()[-1])["action"] == "seen"

    def test_a_failure_gives_its_reason(self):
        with self.assertRaisesMessage(CommandError, "No job has the id '999'"):
            firm("queue", "show", "999")
        with self.assertRaisesMessage(CommandError, "--threads must"):
            call_command("firm_worker", "--threads", "0")

    def test_a_worker_leaves_the_environment_and_the_signals_as_they_were(self):
        echo.enqueue()
        before = dict(os.environ), signal.getsignal(signal.SIGTERM)
        assert firm("queue", "drain", "--threads", "1", "--log-level", "error") == "Ran 1 job.\n"
        assert (dict(os.environ), signal.getsignal(signal.SIGTERM)) == before

    def test_each_call_logs_to_its_own_stream(self):
        for stream in (io.StringIO(), io.StringIO()):
            call_command("firm", "queue", "drain", stdout=io.StringIO(), stderr=stream)
            assert stream.getvalue().count("serves") == 1

    def test_a_subscription_outlasts_it(self):
        with channel.subscribe("orders") as subscription:
            firm("migrate", "--check")
            firm("channel", "send", "orders", "1")
            assert subscription.get(timeout=20).payload == 1
