"""The best setting found for each peer, with the figures behind it (jobs a second, two cores)."""

# Drain by batch size: 100 gave 7,000, 500 gave 18,000, 1,000 gave 19,000 and 2,500 gave 16,000.
# A pool lets it claim and record at once, which adds about a tenth; a larger pool or a cap on
# concurrent tasks adds nothing. Bulk enqueue is level at 45,000 for chunks of 1,000 to 10,000,
# and falls to 31,000 in one call.
PGQUEUER_BATCH = 1_000
PGQUEUER_POOL = 4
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
