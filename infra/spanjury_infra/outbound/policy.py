"""Which addresses a project may make this process connect to."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

LOOPBACK = "127.0.0.0/8,::1"

_HOST = re.compile(r"([a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*")
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Azure serves each machine's own platform services from a public address.
_AZURE_PLATFORM = IPv4Address("168.63.129.16")


@dataclass(frozen=True)
class OutboundPolicy:
    """Allows public addresses, and the hosts and networks that the operator names."""

    hosts: frozenset[str] = frozenset()
    networks: tuple[IPv4Network | IPv6Network, ...] = ()

    @classmethod
    def allowing(cls, listed: str) -> Self:
        """From host names, addresses and CIDR networks, with commas between them."""
        entries = listed.lower().replace(",", " ").split()
        hosts = frozenset(filter(_HOST.fullmatch, entries))
        return cls(hosts, tuple(_network(each) for each in entries if each not in hosts))

    def allows(self, host: str, address: str) -> bool:
        """`address` is the one that a socket is about to connect to, for a URL that names `host`."""
        reached = _reached(ip_address(address))
        named = host.lower().removesuffix(".") in self.hosts
        return named or _is_public(reached) or any(reached in network for network in self.networks)


def _network(entry: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(entry, strict=False)
    except ValueError as error:
        raise ValueError(f"`{entry}` is not a host name, an address or a network such as 10.0.0.0/8") from error


def _reached(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Some IPv6 addresses are ways to an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        return address.is_global and address in _GLOBAL_UNICAST
    return address.is_global and not address.is_multicast and address != _AZURE_PLATFORM
