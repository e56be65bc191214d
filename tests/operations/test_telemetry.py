"""Metrics, spans, and what is hidden in text."""

import asyncio
import subprocess
import sys
import time

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from firm_contrib.metrics import MEANINGS, Collector
from firm_contrib.tracing import instrument
from firm_core.secrecy import redacted_text
from firm_queue import Queue, Retry, current_job
from tests.harness.command_line import firm


def test_the_metrics_cover_all_four_packages(packages, stocked, url):
    registry = CollectorRegistry()
    registry.register(Collector(*packages))
    packages.cache.get("absent")
    value, charge = registry.get_sample_value, {"queue": "payments", "name": "shop.charge_card"}
    assert value("firm_queue_jobs", {"queue": "payments", "state": "failed"}) == 3
    assert value("firm_queue_serving_workers", {"queue": "reports"}) == 0
    assert value("firm_queue_latency_seconds", {"queue": "reports"}) > 0
    assert value("firm_queue_outcomes_total", {**charge, "outcome": "retried"}) == 3
    assert value("firm_cache_reads_total", {"namespace": "default", "result": "miss"}) == 1
    assert (value("firm_channel_messages_sent_total"), value("firm_audit_events")) == (12, 3)
    names = {sample.name for family in registry.collect() for sample in family.samples}
    assert names == {f"firm_{name}" for name in MEANINGS}

    printed = firm("metrics", "--once", "--database-url", url).stdout
    families = text_string_to_metric_families(printed)
    assert names - {sample.name for family in families for sample in family.samples} == {
        *("firm_cache_reads_total", "firm_channel_subscriptions")
    }


@pytest.mark.only("postgresql")
def test_a_package_whose_database_fails_is_down_and_the_others_go_on(packages, other_url):
    registry = CollectorRegistry()
    registry.register(Collector(Queue(other_url), packages.audit))
    ups = [registry.get_sample_value("firm_up", {"package": one}) for one in ("queue", "audit")]
    assert ups == [0, 1]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_trace_follows_a_job_from_its_enqueue_through_each_run(packages, is_async):
    provider, exporter, queue = TracerProvider(), InMemorySpanExporter(), packages.queue
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for _ in range(2):
        instrument(queue, provider)
    follow = queue.job(lambda: None, name="follow")

    def work():
        if current_job().attempt == 1:
            raise ValueError("with password=s3cret")
        follow.enqueue()

    async def awork():
        work()

    job = queue.job(awork if is_async else work, name="work", retry=Retry(2, backoff=0))
    with provider.get_tracer("shop").start_as_current_span("request"):
        enqueued = asyncio.run(job.aenqueue()) if is_async else job.enqueue()
    queue.drain()
    spans = sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)
    names = {span.context.span_id: span.name for span in spans}
    assert [(span.name, span.parent and names[span.parent.span_id]) for span in spans] == [
        ("request", None),
        ("enqueue work", "request"),
        *[("run work", "enqueue work")] * 2,
        ("enqueue follow", "run work"),
        ("run follow", "enqueue follow"),
    ]
    failed = spans[2]
    assert (failed.kind, failed.status.status_code) == (SpanKind.CONSUMER, StatusCode.ERROR)
    assert failed.attributes["messaging.message.id"] == enqueued.id
    assert "s3cret" not in failed.to_json()


def test_none_of_it_is_imported_unless_it_is_used(tmp_path):
    program = """
import sys, firm_contrib.cli, firm_queue
queue = firm_queue.Queue()
queue.job(print, name="job").enqueue()
queue.drain()
print(*{"opentelemetry", "prometheus_client", "starlette", "jinja2", "httpx"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).split() == []


@pytest.mark.parametrize(
    "text",
    [
        "postgres://shop:s3cret@db/shop",
        "GET /hook?a=1&access_token=s3cret&b=2",
        "login(user='ada', password='s3cret and more')",
        """{"api_key": "s3cret", "id": 7}""",
        *(
            "password: s3cret",
            "password = 's3cret'",
            "X-Api-Key: s3cret",
            "Authorization: Token s3cret",
        ),
        *(
            '[["Authorization","s3cret"]]',
            '{\\"password\\": \\"s3cret\\"}',
            "?key=s3cret&sig=s3cret",
        ),
        *("postgres://u:s3cret/a@h/db", "{'tokens': ['a', 's3cret']}", "{'password': b'a s3cret'}"),
        "Authorization: Bearer s3cret.s3cret.s3cret",
        "sk_live_s3crets3crets3cret eyJs3crets3cret.s3crets3cret.s3cret",
    ],
)
def test_what_looks_like_a_secret_is_hidden(text):
    assert "s3cret" not in redacted_text(text)


def test_other_text_stays_and_none_takes_long():
    plain = "InvalidToken: expired, token_id=7 at https://example.com:8080/a?page=2, 'name': 'Ada'"
    assert redacted_text(plain) == plain
    began = time.process_time()
    for piece in ("a", "a=", "://a:", "eyJ", "password='", "Bearer "):
        redacted_text(piece * 20_000)
    assert time.process_time() - began < 10
