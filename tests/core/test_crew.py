import threading

from firm_core import crew
from tests.harness.waiting import wait_until


def test_threads_come_up_to_the_most_and_go_when_idle(monkeypatch):
    monkeypatch.setattr(crew, "_IDLE", 0.01)
    pool, go_on, threads = crew.Crew(3), threading.Event(), []

    def call():
        threads.append(threading.current_thread())
        go_on.wait()

    for _ in range(10):
        pool.submit(call)
    wait_until(lambda: len(threads) == 3)
    go_on.set()
    wait_until(lambda: len(threads) == 10 and not any(one.is_alive() for one in threads))
    assert len(set(threads)) == 3
    pool.submit(call)
    wait_until(lambda: len(threads) == 11)


def test_dismissing_waits_for_what_was_submitted_though_a_call_raises(caplog):
    pool, done = crew.Crew(1), []
    pool.submit(lambda: 1 / 0)
    pool.submit(lambda: done.append(1))
    pool.dismiss(wait=True)
    assert done == [1]
    assert "ZeroDivisionError" in caplog.text
