"""The queues under test, one module each, all driven through the same functions.

    install()                    create the tables and leave a connection open
    enqueue_each(job, numbers)   one durable commit a job
    enqueue_many(job, numbers)   the quickest bulk path
    drain(numbers)               work until these jobs are recorded as finished
    serve()                      work until the process is stopped
    finished()                   how many jobs the database records as finished

`job` names a job function. A module has only what its rows need, and is imported only in a
sandbox's process, which holds its dependencies and names its database.
"""

from dataclasses import dataclass

from benchmarks.contenders import tuning


@dataclass(frozen=True)
class Contender:
    title: str
    module: str
    setting: str
    is_peer: bool = True
    drain_command: tuple[str, ...] = ()


OUR_QUEUE = "benchmarks.contenders.ours:queue"

OURS = Contender(
    title="firm",
    module="ours",
    setting="default settings unless the row says otherwise",
    is_peer=False,
    drain_command=("firm", "queue", "drain", OUR_QUEUE),
)
PGQUEUER = Contender(
    title="PgQueuer",
    module="pgqueuer",
    setting=tuning.PGQUEUER,
    drain_command=(
        *("pgq", "run", "benchmarks.contenders.pgqueuer:worker", "--mode=drain"),
        f"--batch-size={tuning.PGQUEUER_BATCH}",
        # Otherwise it may sleep for 30 s before it notices that the last job is done.
        "--dequeue-timeout=0.01",
    ),
)
HUEY = Contender(title="Huey", module="huey", setting=tuning.HUEY)
FIRM_1 = Contender(title="firm 1.0", module="firm_1", setting=tuning.FIRM_1)
FLOOR = Contender(
    title="floor",
    module="floor",
    setting="sqlite3 or PyMySQL alone, a jobs table, and a ready table with its two indexes, "
    "one durable transaction, executemany",
    is_peer=False,
)

OUR_CACHE = Contender("firm", "caches.ours", OURS.setting, is_peer=False)
FIRM_1_CACHE = Contender(
    title="firm 1.0",
    module="caches.firm_1",
    setting="its cache has the same drivers as ours and no ping on checkout; on SQLite it does not "
    "sync on commit",
)
REDIS_PY = Contender(
    title="redis-py",
    module="caches.redis",
    setting="hiredis and one connection without a pool, over loopback TCP like the databases",
)
DISKCACHE = Contender("diskcache", "caches.diskcache", "default settings")
CACHE_FLOOR = Contender(
    title="floor",
    module="caches.floor",
    setting="for the cache, one statement by primary key on psycopg, sqlite3 or PyMySQL alone, "
    "in a table of three columns, with each write synced",
    is_peer=False,
)

OUR_CHANNEL = Contender("firm", "channels.ours", OURS.setting, is_peer=False)
FIRM_1_CHANNEL = Contender(
    title="firm 1.0",
    module="channels.firm_1",
    setting="its channel is set up as its cache is, and polls at its default of 0.1 s",
)

OUR_AUDIT = Contender("firm", "audits.ours", OURS.setting, is_peer=False)
FIRM_1_AUDIT = Contender(
    title="firm 1.0",
    module="audits.firm_1",
    setting="its audit log is set up as its cache is, with no key and no sealing, while ours signs "
    "each event and seals in the background",
)

OUR_DJANGO = Contender("firm", "djangos.ours", OURS.setting, is_peer=False)
DJANGO_TASKS_DB = Contender(
    title="django-tasks-db",
    module="djangos.peers",
    setting="one `db_worker` with no pause. Both sides have persistent connections, mysqlclient, "
    "and SQLite in WAL with every commit synced",
)
DATABASE_CACHE = Contender("DatabaseCache", "djangos.peers", "`MAX_ENTRIES` is never reached")
