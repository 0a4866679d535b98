"""Addresses as arrays of 16-byte values, with IPv4 mapped to ::ffff:a.b.c.d.

One address is an array of length one. Slice, never index: NumPy strips trailing zero bytes from an `S16` scalar.
"""

import ipaddress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Addresses = NDArray[np.bytes_]

_MAPPED = bytes(10) + b"\xff\xff"


def parse_addresses(*texts: str) -> Addresses:
    packed = (ipaddress.ip_address(text).packed for text in texts)
    return np.array([_MAPPED + raw if len(raw) == 4 else raw for raw in packed], dtype="S16")


def address_texts(addresses: Addresses) -> list[str]:
    parsed = (ipaddress.IPv6Address(row.tobytes()) for row in octets(addresses))
    return [str(address.ipv4_mapped or address) for address in parsed]


def octets(addresses: Addresses) -> NDArray[np.uint8]:
    return np.ascontiguousarray(addresses).view(np.uint8).reshape(-1, 16)


def words(addresses: Addresses) -> NDArray[np.uint32]:
    """Four big-endian words an address. The last is the whole of an IPv4 address."""
    return np.ascontiguousarray(addresses).view(">u4").reshape(-1, 4)


def from_words(rows: NDArray[Any]) -> Addresses:
    return np.ascontiguousarray(rows, dtype=">u4").view("S16").ravel()


def offset(base: Addresses, steps: NDArray[Any] | int) -> Addresses:
    """The addresses that lie `steps` after one base address."""
    rows = np.repeat(words(base), np.size(steps), axis=0)
    rows[:, 3] = rows[:, 3].astype(np.int64) + steps
    return from_words(rows)


def subnet_of(addresses: Addresses) -> Addresses:
    """Each address with its last byte cleared."""
    rows = octets(addresses).copy()
    rows[:, 15] = 0
    return rows.view("S16").ravel()


def is_ipv4(addresses: Addresses) -> NDArray[np.bool_]:
    rows = words(addresses)
    mapped: NDArray[np.bool_] = (rows[:, 0] == 0) & (rows[:, 2] == 0xFFFF)
    return mapped


def among(addresses: Addresses, group: Addresses) -> NDArray[np.bool_]:
    """`np.isin` on 64-bit digests, which sort many times faster than strings."""
    members, wanted = np.sort(_digest(group)), _digest(addresses)
    found: NDArray[np.bool_] = members[np.searchsorted(members, wanted) % len(members)] == wanted
    return found


def distinct(addresses: Addresses) -> Addresses:
    """Each address once, in order of first appearance."""
    return addresses[np.sort(np.unique(_digest(addresses), return_index=True)[1])]


def _digest(addresses: Addresses) -> NDArray[np.uint64]:
    halves = np.ascontiguousarray(addresses).view(np.uint64).reshape(-1, 2)
    return halves[:, 0] * np.uint64(0x9E3779B97F4A7C15) + halves[:, 1]
