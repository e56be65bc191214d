"""Hosts on this machine: network namespaces, each with a cable to it. It takes root and `ip`."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@dataclass(frozen=True)
class Host:
    name: str
    #: This machine's address on the cable.
    gateway: str

    @property
    def prefix(self):
        return ["ip", "netns", "exec", self.name]

    @contextmanager
    def cut_off(self):
        """Its packets vanish, and neither end is told."""
        drop = ["tc", "qdisc", "add", "dev", self.name, "root", "pfifo", "limit", "0"]
        for side in ([], self.prefix):
            subprocess.run([*side, *drop], check=True)
        try:
            yield
        finally:
            for side in ([], self.prefix):
                subprocess.run([*side, "tc", "qdisc", "del", "dev", self.name, "root"], check=True)


@contextmanager
def host(number):
    name, net = f"firm{os.getpid()}-{number}", f"198.18.{os.getpid() % 256}"  # a range for tests
    ours, theirs = f"{net}.{4 * number + 1}", f"{net}.{4 * number + 2}"
    ip(f"netns add {name}")
    try:
        ip(f"link add {name} type veth peer name {name} netns {name}")
        for where, address in (("", ours), (f"-n {name}", theirs)):
            ip(f"{where} address add {address}/30 dev {name}")
            ip(f"{where} link set {name} up")
        yield Host(name, ours)
    finally:
        ip(f"netns delete {name}")  # and the cable with it
