"""`conn=` with a Django connection."""

import asyncio

import pytest
from asgiref.sync import async_to_sync
from django.db import DatabaseError, transaction

from tests.harness.django import ALIAS, django_connection
from tests.queue.states import census

TEXT = "Größe 🙂 100% '\\ %s ?"


@pytest.fixture
def connection(url):
    with django_connection(url) as connection:
        execute(connection, "CREATE TABLE orders (id integer)")
        yield connection


def execute(connection, sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else None


def test_jobs_commit_and_roll_back_with_an_atomic_block(queue, note, ran, connection):
    for rolls_back in (True, False):
        with transaction.atomic(ALIAS):
            note.using(conn=connection, queue="größe🙂").enqueue(TEXT)
            execute(connection, "INSERT INTO orders VALUES (1)")
            queue.enqueue_many([note.using(labels="🙂").prepare(TEXT)] * 60, conn=connection)
            with transaction.atomic(ALIAS):
                note.using(conn=connection).enqueue("in a savepoint that is rolled back")
                transaction.set_rollback(True, ALIAS)
            assert census(queue) == {}
            transaction.set_rollback(rolls_back, ALIAS)
    assert execute(connection, "SELECT id FROM orders") == [(1,)]
    assert (len(queue.jobs(queue="größe🙂")), len(queue.jobs(label="🙂"))) == (1, 60)
    queue.drain()
    assert ran == [TEXT] * 61


def test_outside_an_atomic_block_the_job_is_made_at_once(queue, note, connection):
    note.using(conn=connection).enqueue()
    assert census(queue) == {"ready": 1}
    connection.close()  # as at the end of a request
    note.using(conn=connection).enqueue()
    assert census(queue) == {"ready": 2}
    assert connection.get_autocommit()


def test_with_autocommit_off_the_caller_still_decides(queue, note, connection):
    connection.set_autocommit(False)
    for end in (connection.rollback, connection.commit):
        note.using(conn=connection).enqueue()
        assert census(queue) == {}
        end()
    assert census(queue) == {"ready": 1}


def test_async_code_joins_the_atomic_block_that_called_it(queue, note, connection):
    async def view():
        await note.using(conn=connection).aenqueue()
        await queue.aenqueue_many([note.prepare()], conn=connection)

    for rolls_back in (True, False):
        with transaction.atomic(ALIAS):
            async_to_sync(view)()
            transaction.set_rollback(rolls_back, ALIAS)
    assert census(queue) == {"ready": 2}


@pytest.mark.only("sqlite")
def test_an_async_view_outside_any_block_makes_the_job_at_once(queue, note, connection):
    asyncio.run(note.using(conn=connection).aenqueue())
    assert census(queue) == {"ready": 1}


@pytest.mark.only("sqlite")
def test_a_block_that_is_already_broken_takes_no_job(queue, note, connection):
    with transaction.atomic(ALIAS):
        transaction.set_rollback(True, ALIAS)
        with pytest.raises(DatabaseError, match="current transaction"):
            note.using(conn=connection).enqueue()
