"""Network and transport headers as record arrays in wire order. Transport checksums stay zero, as under offload."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .addresses import Addresses, words
from .table import Columns

Records = NDArray[np.void]

MAC = [("high", ">u2"), ("low", ">u4")]


def layout(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()))


_IPV4 = layout(
    version=">u2", length=">u2", ident=">u2", fragment=">u2", ttl="u1", protocol="u1", checksum=">u2",
    source=">u4", target=">u4",
)  # fmt: skip
_IPV6 = layout(version=">u4", length=">u2", protocol="u1", hops="u1", source="S16", target="S16")
_TCP = layout(
    source_port=">u2", target_port=">u2", seq=">u4", ack=">u4", words="u1", flags="u1", window=">u2", rest=">u4"
)
_UDP = layout(source_port=">u2", target_port=">u2", length=">u2", checksum=">u2")
_ICMP = layout(kind=">u2", checksum=">u2", ident=">u2", sequence=">u2")
_FRAGMENT6 = layout(protocol="u1", reserved="u1", offset=">u2", ident=">u4")
_ARP = layout(kinds="S6", operation=">u2", source_mac=MAC, source=">u4", target_mac=MAC, target=">u4")


def records(dtype: np.dtype[np.void], count: int, **values: ArrayLike) -> Records:
    rows = np.zeros(count, dtype)
    for name, value in values.items():
        rows[name] = value
    return rows


def as_bytes(rows: NDArray[Any]) -> NDArray[np.uint8]:
    return rows.view(np.uint8).reshape(len(rows), rows.dtype.itemsize)


def ipv4(
    source: Addresses, target: Addresses, protocol: ArrayLike, carried: NDArray[Any], ident: ArrayLike,
    fragment: ArrayLike,
) -> Records:  # fmt: skip
    """`carried` is the number of bytes after the header."""
    rows = records(
        _IPV4, len(source), version=0x4500, length=carried + 20, ident=ident, fragment=fragment, ttl=64,
        protocol=protocol, source=words(source)[:, 3], target=words(target)[:, 3],
    )  # fmt: skip
    total = rows.view(">u2").reshape(-1, 10).sum(axis=1, dtype=np.uint32)
    total = (total & 0xFFFF) + (total >> 16)
    rows["checksum"] = ~(total + (total >> 16))
    return rows


def ipv6(source: Addresses, target: Addresses, protocol: ArrayLike, carried: NDArray[Any]) -> Records:
    return records(
        _IPV6, len(source), version=6 << 28, length=carried, protocol=protocol, hops=64, source=source, target=target
    )


def fragment6(protocol: NDArray[Any], offset: NDArray[Any], more: NDArray[Any], ident: NDArray[Any]) -> Records:
    return records(_FRAGMENT6, len(protocol), protocol=protocol, offset=offset | more, ident=ident)


def tcp(packets: Columns) -> Records:
    copied = {name: packets[name] for name in ("source_port", "target_port", "seq", "ack", "flags")}
    return records(_TCP, len(packets["seq"]), words=(20 + packets["option_bytes"]) << 2, window=64240, **copied)


def udp(packets: Columns) -> Records:
    ports = {name: packets[name] for name in ("source_port", "target_port")}
    return records(_UDP, len(packets["size"]), length=packets["size"] + 8, **ports)


def icmp(packets: Columns) -> Records:
    kind = packets["flags"]
    return records(_ICMP, len(kind), kind=kind, ident=packets["source_port"], sequence=packets["target_port"])


def arp(packets: Columns, source_mac: Records, target_mac: Records) -> Records:
    rows = records(
        _ARP, len(source_mac), kinds=b"\x00\x01\x08\x00\x06\x04", operation=packets["flags"], source_mac=source_mac,
        source=words(packets["source"])[:, 3], target_mac=target_mac, target=words(packets["target"])[:, 3],
    )  # fmt: skip
    rows["target_mac"][packets["flags"] == 1] = (0, 0)
    return rows
