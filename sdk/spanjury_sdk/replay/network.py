"""Which addresses the replayed code may reach."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple, Self
from urllib.parse import urlsplit

_DNS_PORT = 53


class Address(NamedTuple):
    host: str
    """A name, an IP address, or the path of a Unix socket."""
    port: int | None = None

    @classmethod
    def of_url(cls, url: str) -> Self:
        parts = urlsplit(url)
        return cls(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))

    @property
    def is_path(self) -> bool:
        return self.host.startswith(("/", "@"))

    def __str__(self) -> str:
        if self.port is None:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parsed_host(text: str) -> Address:
    if Address(text).is_path or _ip(text):
        return Address(text)
    with suppress(ValueError):
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.netloc == text and not set(text) & set("*@, "):
            return Address(parts.hostname, parts.port)
    raise ValueError(f"{text!r} is not a host, host:port or the path of a Unix socket")


def checked_host(text: str) -> str:
    parsed_host(text)
    return text


class Allowed:
    def __init__(self, addresses: Iterable[Address]) -> None:
        self._addresses = list(addresses)
        self._resolved: dict[str, set[IPv4Address | IPv6Address | None]] = {}
        self._needs_dns = any(
            not (each.is_path or _ip(each.host) or each.host == "localhost") for each in self._addresses
        )

    def __contains__(self, asked: Address) -> bool:
        """An address with no port is a name that is being looked up."""
        if asked.port == _DNS_PORT and self._needs_dns:
            return True
        return any(
            self._is_host(asked.host, each)
            for each in self._addresses
            if None in (each.port, asked.port) or each.port == asked.port
        )

    def _is_host(self, host: str, allowed: Address) -> bool:
        if allowed.is_path or not (ip := _ip(host)):
            return allowed.host in (host, host.lower().rstrip("."))
        known = self._resolved.setdefault(allowed.host, set())
        if ip not in known:
            # A name's addresses change, so a miss is looked up again.
            with suppress(OSError, UnicodeError):
                known.update(_ip(str(found[4][0])) for found in socket.getaddrinfo(allowed.host, None))
        return ip in known


def _ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        ip = ip_address(host)
    except ValueError:
        return None
    return ip.ipv4_mapped or ip if isinstance(ip, IPv6Address) else ip
