import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from firm_core.errors import DatabaseError
from firm_core.owned import Mode
from firm_core.transactions import Cursor
from firm_queue import Queue
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.only("sqlite")


@pytest.fixture
def database(url):
    queue = Queue(url)
    queue._database.write(lambda tx: tx.script("CREATE TABLE numbers (n INTEGER CHECK (n >= 0))"))
    yield queue._database
    queue.close()


def insert_together(database, numbers):
    """Each gives its number, the thread that wrote it, and the rows that others then saw."""

    def insert(number):
        def work(tx):
            tx.script(f"INSERT INTO numbers VALUES ({number})")
            return number, threading.get_ident()

        return *database.write(work, mode=Mode.AUTOCOMMIT), stored(database)

    def start_and_hold_up(tx):
        futures = [threads.submit(insert, number) for number in numbers]
        wait_until(lambda: len(database._owned._shared._offers) == len(numbers))
        return futures

    with ThreadPoolExecutor(len(numbers)) as threads:
        return database.write(start_and_hold_up)


def stored(database):
    with closing(sqlite3.connect(database.connector.url.database)) as connection:
        return sorted(number for (number,) in connection.execute("SELECT n FROM numbers"))


def test_writes_that_wait_together_commit_together_before_any_returns(database):
    futures = insert_together(database, [1, 2, 3, 4])

    numbers, writers, seen = zip(*(future.result() for future in futures), strict=True)
    assert numbers == (1, 2, 3, 4)
    assert len(set(writers)) == 1
    assert seen == ([1, 2, 3, 4],) * 4


@pytest.mark.parametrize("place", range(3))
def test_a_write_that_is_refused_fails_alone(database, place):
    numbers = [1, 2]
    numbers.insert(place, -1)

    futures = insert_together(database, numbers)

    with pytest.raises(DatabaseError, match="CHECK"):
        futures.pop(place).result()
    assert [future.result()[0] for future in futures] == stored(database) == [1, 2]


class Interrupt(BaseException):
    pass


def test_an_interrupt_as_the_commit_returns_repeats_no_write(database, monkeypatch):
    script, raised = Cursor.script, []

    def interrupted(cursor, sql):
        rows = script(cursor, sql)
        if sql == "COMMIT" and threading.current_thread() is not threading.main_thread():
            raised.append(sql)
            raise Interrupt
        return rows

    monkeypatch.setattr(Cursor, "script", interrupted)
    futures = insert_together(database, [1, 2, 3])

    assert sum(isinstance(future.exception(), Interrupt) for future in futures) == len(raised) == 1
    assert stored(database) == [1, 2, 3]
