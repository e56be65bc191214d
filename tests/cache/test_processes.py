"""What holds between real processes."""

import json
import os
import textwrap

import pytest

from tests.harness.scripts import output_of, set_off
from tests.harness.waiting import wait_until

PRELUDE = """
import json, multiprocessing, os, sys, time
from concurrent.futures import ThreadPoolExecutor
from firm_cache import Cache

def on_threads(count, function):
    Cache().get("loads the driver")
    print("ready", flush=True)
    input()
    with ThreadPoolExecutor(count) as threads:
        print(json.dumps(list(threads.map(lambda _: function(), range(count)))))
"""


@pytest.fixture
def start(cache, url, python):
    """Starts a program on the test's database."""
    patient = {
        "FIRM_DATABASE_URL": url,
        "FIRM_CACHE_READ_TIMEOUT": "30",
        "FIRM_CACHE_TIMEOUT": "30",
    }
    return lambda program, env=os.environ: python(PRELUDE + textwrap.dedent(program), env | patient)


def results_of(processes):
    return [result for process in processes for result in json.loads(output_of(process))]


FETCHER = """
def compute():
    with open("computed", "a") as log:
        print(os.getpid(), file=log)
    while not os.path.exists("go on"):
        time.sleep(0.01)
    return os.getpid()

cache = Cache(fetch_timeout=9999)
on_threads(5, lambda: cache.fetch("k", compute))
"""


@pytest.mark.parametrize("dies", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_c2_one_of_20_callers_computes_and_another_takes_over_if_it_dies(start, tmp_path, dies):
    (log := tmp_path / "computed").touch()
    processes = set_off([start(FETCHER) for _ in range(4)])
    first = int(wait_until(log.read_text))
    if dies:
        (doomed,) = [process for process in processes if process.pid == first]
        doomed.kill()
        processes.remove(doomed)
    (tmp_path / "go on").touch()
    results = results_of(processes)
    computed = list(map(int, log.read_text().split()))
    assert (len(computed), results) == (1 + dies, [computed[-1]] * 5 * len(processes))


def test_add_and_increment_are_atomic(start, cache):
    program = """
        cache = Cache()
        def race():
            added = [n for n in range(20) if cache.add(f"k{n}", 1)]
            counts = [cache.increment("up") for _ in range(20)]
            return added, counts, [cache.decrement(f"down{n}") for n in range(10)]
        on_threads(3, race)
    """
    added, counts, _ = zip(*results_of(set_off([start(program) for _ in range(3)])), strict=True)
    assert sorted(n for some in added for n in some) == list(range(20))
    assert sorted(n for some in counts for n in some) == list(range(1, 181))
    assert set(cache.get_many(f"down{n}" for n in range(10)).values()) == {-9}


@pytest.mark.parametrize(
    "call", ["work()", "multiprocessing.get_context('fork').Process(target=work).start()"]
)
def test_a_short_lived_process_does_its_share_of_eviction(start, cache, call):
    cache.set_many(dict.fromkeys(map(str, range(1500)), 1))
    output_of(start(f"work = lambda: Cache(max_entries=1000).set('k', 1)\n{call}"))
    assert (cache.stats().entries, cache.get("k")) == (1000, 1)


@pytest.mark.only("sqlite")
def test_a_daemon_thread_that_keeps_writing_does_not_keep_the_process_alive(start, cache):
    program = """
        import threading
        cache = Cache(max_entries=10)
        def write():
            for n in range(10**9):
                cache.set(str(n), 1)
        threading.Thread(target=write, daemon=True).start()
        time.sleep(0.5)
    """
    assert start(program).wait(30) == 0


def test_a_cache_in_use_survives_a_fork(start, cache):
    program = """
        cache = Cache(max_entries=10, local_size="1MB")
        def work():
            for n in range(30):
                cache.increment("n")
                assert cache.fetch(f"{os.getpid()}-{n % 3}", lambda: n % 3) == n % 3
        cache.fetch("warm", work)
        children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
        for child in children:
            child.start()
        work()
    """
    output_of(
        start("import warnings; warnings.simplefilter('ignore')\n" + textwrap.dedent(program))
    )
    assert (cache.get("n"), cache.stats().entries) == (150, 10)


@pytest.mark.only("postgresql", "mariadb")
@pytest.mark.parametrize("shift", [-600, 600])
def test_expiry_follows_the_databases_clock_and_not_the_callers(start, cache, faketime, shift):
    cache.set("ours", 1, ttl=300)
    program = "c = Cache(); c.set('a', 1, ttl=300); c.fetch('b', lambda: c.get('ours'), ttl=300)"
    output_of(start(program, faketime(shift)))
    assert cache.get_many(["a", "b"]) == {"a": 1, "b": 1}
