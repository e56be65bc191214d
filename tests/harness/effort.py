"""What work costs a database, counted in rows and never in time."""


def effort(kind, tx, work):
    """The rows that a server reads for `work`, or the tens of steps that SQLite takes."""
    if kind == "sqlite":
        steps = []
        tx.connection.set_progress_handler(lambda: steps.append(1), 10)
        work()
        tx.connection.set_progress_handler(None, 0)
        return len(steps)

    def so_far():
        if kind == "postgresql":
            return tx.script(
                "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
                "WHERE relname LIKE 'firm%'"
            )[0][0]
        # The second is MariaDB's count of the index entries that it reads and throws away.
        counted = "variable_name LIKE 'Handler_read%' OR variable_name = 'Handler_icp_attempts'"
        return sum(int(n) for _, n in tx.script(f"SHOW SESSION STATUS WHERE {counted}"))

    before = so_far()
    work()
    return so_far() - before
