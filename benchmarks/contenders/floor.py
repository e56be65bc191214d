"""The floor of a bulk enqueue: the necessary inserts on the bare driver and nothing else."""

import json
import os
import sqlite3
from datetime import UTC, datetime

import pymysql
from sqlalchemy import make_url

TABLES = """
CREATE TABLE jobs (
    id {id} PRIMARY KEY, queue_name VARCHAR(255) NOT NULL, class_name VARCHAR(255) NOT NULL,
    arguments TEXT, priority INTEGER NOT NULL DEFAULT 0, active_job_id VARCHAR(255),
    scheduled_at DATETIME(6), finished_at DATETIME(6), created_at DATETIME(6) NOT NULL);
CREATE TABLE ready (
    job_id {id} PRIMARY KEY, queue_name VARCHAR(255) NOT NULL,
    priority INTEGER NOT NULL DEFAULT 0, created_at DATETIME(6) NOT NULL);
CREATE INDEX ready_poll_all ON ready (priority, job_id);
CREATE INDEX ready_poll_by_queue ON ready (queue_name, priority, job_id)
"""
INSERT_JOB = """
INSERT INTO jobs (id, queue_name, class_name, arguments, created_at) VALUES (?, ?, ?, ?, ?)"""
INSERT_READY = "INSERT INTO ready (job_id, queue_name, created_at) VALUES (?, ?, ?)"

url = make_url(os.environ["BENCH_URL"])
if url.drivername == "sqlite":
    connection = sqlite3.connect(url.database)
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    id_type, placeholder = "INTEGER", "?"
else:
    connection = pymysql.connect(**url.translate_connect_args(username="user"))
    id_type, placeholder = "BIGINT", "%s"
cursor = connection.cursor()


def install() -> None:
    for statement in TABLES.format(id=id_type).split(";"):
        cursor.execute(statement)


def enqueue_many(job: str, numbers: range) -> None:
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"
    jobs = [(number, "default", job, json.dumps([number]), now) for number in numbers]
    ready = [(number, "default", now) for number in numbers]
    cursor.executemany(INSERT_JOB.replace("?", placeholder), jobs)
    cursor.executemany(INSERT_READY.replace("?", placeholder), ready)
    connection.commit()


def stored() -> int:
    cursor.execute("SELECT count(*) FROM jobs JOIN ready ON job_id = id")
    return cursor.fetchone()[0]
