"""Where requests may go. A URL from a customer must not lead into the application's network."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

from firm_core.errors import ConfigurationError

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python takes part of the first for global. The second is public, but Azure's own on each host.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


class Destinations:
    def __init__(self, allowed: bool | str | Iterable[str]) -> None:
        self._allows_all = allowed is True
        self._networks: list[IPv4Network | IPv6Network] = []
        self._hosts: set[str] = set()
        for one in () if isinstance(allowed, bool) else _listed(allowed):
            try:
                self._networks.append(ip_network(one, strict=False))
            except ValueError:
                if not one or not set(one).isdisjoint("/:*, "):
                    raise _bad_entry(one) from None
                self._hosts.add(_plain(one))

    def allows(self, host: str, address: Address) -> bool:
        """Whether a request for `host` may go to this address of it."""
        return (
            self._allows_all
            or is_public(address)
            or _plain(host) in self._hosts
            or any(_unwrapped(address) in network for network in self._networks)
        )

    def may_allow(self, host: str) -> bool:
        """What can be told without asking a name server."""
        return not (found := _evident(host)) or any(self.allows(host, one) for one in found)


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    is_listed = any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not address.is_multicast and not is_listed


def refusal(host: str) -> str:
    return (
        f"{host} is a private, loopback or link-local destination. "
        f"If it is yours, pass Outbox(queue, allow_private=[{host!r}])."
    )


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _evident(host: str) -> list[Address]:
    if (name := _plain(host)) == "localhost" or name.endswith(".localhost"):
        return [ip_address("127.0.0.1"), ip_address("::1")]
    try:
        # The system also reads 2130706433 and 0x7f.1 as addresses.
        return [ip_address(name if ":" in name else socket.inet_aton(name))]
    except OSError, ValueError:
        return []


def _plain(host: str) -> str:
    return host.lower().rstrip(".")


def _listed(allowed: Any) -> list[str]:
    is_many = isinstance(allowed, list | tuple | set | frozenset)
    return [str(one).strip() for one in (allowed if is_many else [allowed])]


def _bad_entry(given: str) -> ConfigurationError:
    return ConfigurationError(
        "allow_private takes a list of host names, addresses and networks such as 10.0.0.0/8, "
        f"not {given!r:.60}."
    )
