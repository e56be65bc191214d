"""The database and the processes of one campaign. Each process has a proxy of its own."""

import json
import os
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_queue import Queue
from tests.campaign import hosts, shop
from tests.campaign.history import History
from tests.faults.fleet import Process
from tests.harness.proxy import Proxy
from tests.harness.servers import Server

DEAD_AFTER = 6
WORKERS = ("worker-0", "worker-1", "worker-2")
SUBSCRIBERS = ("subscriber-0", "subscriber-1")
CAST = (*WORKERS, *shop.PRODUCERS, *SUBSCRIBERS, "cacher-0", "cacher-1", "auditor-0")

_ROOT = Path(__file__).parents[2]


class Actor:
    def __init__(self, who, part, proxy, host):
        self.who, self.proxy, self.host = who, proxy, host
        #: Held by whatever is doing something to it.
        self.busy = threading.Lock()
        self._part = part | {"who": who, "life": 0}
        self.start()

    def start(self):
        self._part["life"] += 1
        role, directory = self.who.partition("-")[0], Path(self._part["directory"])
        words = ["tests.campaign.actors", role]
        if role == "worker":
            words = ["firm_contrib", "queue", "start", "tests.campaign.app:queue"]
        command = [*(self.host.prefix if self.host else ()), sys.executable, "-m", *words]
        env = {**os.environ, "CAMPAIGN": json.dumps(self._part), "PYTHONPATH": str(_ROOT)}
        log = directory / f"{self.who}.{self._part['life']}.log"
        self.process = Process(command, env, directory, log)

    def close(self):
        self.process.kill_tree()


class Stage(ExitStack):
    def __init__(self, plan, directory):
        super().__init__()
        self.plan, self.directory = plan, directory
        self.history = History(directory, "conductor")
        self.server, self.actors = None, {}

    def open(self):
        self.url = f"sqlite:///{self.directory}/campaign.db"
        if self.plan.kind != "sqlite":
            self.server = self.enter_context(Server(self.plan.kind))
            self.url = self.server.create_database()
        self.queue, self.cache, self.channel = Queue(self.url), Cache(self.url), Channel(self.url)
        self.audit = AuditLog(self.url, key=shop.AUDIT_KEY)
        for source in (self.queue, self.cache, self.channel, self.audit):
            self.enter_context(closing(source)).migrate()
        self.engine = shop.engine_for(self.url)
        shop.metadata.create_all(self.engine)
        with self.engine.begin() as conn:
            conn.execute(
                shop.versions.insert(), [{"owner": p, "number": 0} for p in shop.PRODUCERS]
            )
        self.engine.dispose()
        self.callback(self.engine.dispose)
        for number, who in enumerate(CAST):
            self.actors[who] = self.enter_context(closing(self._actor(number, who)))

    def _actor(self, number, who):
        plan = self.plan
        host = self.enter_context(hosts.host(number)) if plan.hosts and who in WORKERS else None
        proxy = None
        if self.server:
            where = {"host": host.gateway} if host else {}
            proxy = self.enter_context(closing(Proxy(self.url, **where)))
        part = {
            "url": proxy.url if proxy else self.url,
            "directory": str(self.directory),
            "seed": plan.seed,
            "rate": plan.rate / len(shop.PRODUCERS),
            "broken": plan.broken,
            "conductor": os.getpid(),
            "dead_after": DEAD_AFTER,
        }
        return Actor(who, part, proxy, host)
