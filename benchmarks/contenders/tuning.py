"""The best setting found for each peer, with the figures behind it (jobs a second, two cores)."""

# It drains alike in batches of 500 to 2,500, and enqueues alike in chunks of 1,000 to 10,000. The
# pool lets it claim and record at once: four connections gave 18,300, and eight 19,300.
PGQUEUER_BATCH = 1_000
PGQUEUER_POOL = 8
PGQUEUER_CHUNK = 2_500
PGQUEUER = (
    f"asyncpg, uvloop, logged tables, `async def` jobs (it has no others); drains in batches of "
    f"{PGQUEUER_BATCH:,} on a pool of {PGQUEUER_POOL} with no concurrency limit; idles and "
    f"enqueues on one connection, bulk in chunks of {PGQUEUER_CHUNK:,}"
)

# Its threads share one connection and lock: one gave 3,700 and two gave 2,000. The cysqlite
# driver drains no faster.
HUEY_THREADS = 1
HUEY = f"{HUEY_THREADS} worker thread, WAL, fsync on, results off; it keeps no finished jobs"

# On MariaDB, running claims inline gave 600 to 680, and its threaded worker with no pause between
# polls 460 to 560. Skipping the ping on each checkout gives a few percent more.
FIRM_1_CLAIM = 100
FIRM_1 = (
    f"runs claims of {FIRM_1_CLAIM} inline; PyMySQL like us, with no ping on checkout; "
    "on SQLite it does not sync on commit, and has no setting to"
)
