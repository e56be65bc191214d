"""Our channel against firm 1.0, and against itself."""

from benchmarks.contenders import FIRM_1_CHANNEL, OUR_CHANNEL
from benchmarks.databases import MYSQL, Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial, channel
from benchmarks.trials.growth import SMALL_BACKLOG

SUBSCRIBERS = 5_000


def rows(database: Database, sizes: Sizes) -> list[Row]:
    def ours(figure: str, function: object, *arguments: object, repeats: bool = True) -> Figure:
        return Figure(Trial(function, OUR_CHANNEL, database, arguments, repeats), figure)

    def beside_peer(figure: str, function: object, count: int) -> tuple[Figure, Figure]:
        theirs = Trial(function, FIRM_1_CHANNEL, database, (count,))
        return ours(figure, function, count), Figure(theirs, figure, FIRM_1_CHANNEL.title)

    def beside(first: Figure, figure: str, label: str) -> tuple[Figure, Figure]:
        return first, Figure(first.trial, figure, label)

    large = sizes.bulk // 20
    crowded = ours("large", channel.crowded, sizes.backlog, sizes.backlog_runs, repeats=False)
    return [
        Row(
            "channel-broadcast",
            "Broadcast one by one",
            "/s",
            Target("at least", 2.5),
            *beside_peer("sent", channel.broadcast, sizes.single // 2),
        ),
        Row(
            "channel-latency",
            f"Broadcast-to-receive, median of {sizes.trickle}",
            " ms",
            Target("at most", 0.5 if database is MYSQL else 0.2),
            *beside_peer("wait", channel.latency, sizes.trickle),
        ),
        Row(
            "channel-bulk",
            f"Broadcast and deliver {sizes.bulk:,} of 100 B",
            "/s",
            Target("at least", 20_000),
            ours("delivered", channel.bulk, sizes.bulk, 100),
        ),
        Row(
            "channel-bulk",
            f"Broadcast and deliver {large:,} of 10 kB",
            "/s",
            None,
            ours("delivered", channel.bulk, large, 10_000),
        ),
        *(
            Row(
                "channel-calls",
                f"`abroadcast`, {callers}",
                "/s",
                Target("at least", factor),
                *beside(ours(figure, channel.interfaces, SUBSCRIBERS), "sync", "sync"),
            )
            for figure, callers, factor in [
                ("alone", "one caller", 0.5),
                ("together", "50 callers", 1),
            ]
        ),
        Row(
            "channel-calls",
            f"Deliveries to {SUBSCRIBERS:,} async subscribers",
            "/s",
            None,
            ours("fan-out", channel.interfaces, SUBSCRIBERS),
        ),
        Row(
            "channel-crowded",
            f"Subscribe and replay three, among {sizes.backlog:,}",
            "/s",
            Target("at least", 0.67),
            *beside(crowded, "small", f"among {SMALL_BACKLOG:,}"),
        ),
        Row(
            "channel-idle",
            "Idle listener, share of a core",
            "%",
            Target("under", 2),
            ours("cpu", channel.idling, sizes.idle_seconds / 2),
        ),
    ]
