"""Our own nftables table. No other table is read or changed."""

import math
import shutil
import time
from collections.abc import Iterator, Mapping

from hivegate.blocking.shelter import Address
from hivegate.errors import InputError
from hivegate.host.programs import run

TABLE = "inet hivegate"
WITNESSED_S = 600
_MAX_WITNESSED = 65_536
_REWRITE_PERIOD_S = 30  # Reloading a firewall commonly flushes every table.
_FAMILIES = {4: "ip", 6: "ip6"}
_HOOKS = ("input", "forward", "output")
# Connection tracking believes a device that forges both ends. So the data of each end must have come in on the
# interface that leads back to it, and the two ends must be on different interfaces.
_ROUTED = "fib saddr . iif oif exists fib daddr . iif oif missing"
_WITNESSES = {  # By set: the direction, the client, server and port of a packet, and what each hook requires.
    "asked": (
        "original",
        "{ip} saddr . {ip} daddr . tcp dport",
        {"input": "fib saddr . iif oif exists", "forward": _ROUTED},
    ),
    "answered": ("reply", "{ip} daddr . {ip} saddr . tcp sport", {"output": "", "forward": _ROUTED}),
}


def _nft(script: str) -> None:
    run("nft", script, doing="changing the firewall", remedy="install nftables, and run this as root")


def _script(seconds_left: Mapping[Address, float], *, witnessing: bool) -> str:
    """One transaction, which makes whatever is missing and keeps what has been witnessed."""
    lines = [f"add table {TABLE}"]
    for hook in _HOOKS:
        lines += [
            f"add chain {TABLE} {hook} {{ type filter hook {hook} priority -10; }}",
            f"flush chain {TABLE} {hook}",
        ]
    # A device that lost its lease would come back under another address.
    lines += [f"add rule {TABLE} input udp dport {{ 67, 547 }} accept"]
    lines += [f"add rule {TABLE} output udp sport {{ 67, 547 }} accept"]
    for version, ip in _FAMILIES.items():
        blocked, kind = f"blocked{version}", f"ipv{version}_addr"
        lines += [f"add set {TABLE} {blocked} {{ type {kind}; flags timeout; }}", f"flush set {TABLE} {blocked}"]
        entries = [
            f"{host} timeout {math.ceil(left)}s" for host, left in seconds_left.items() if host.version == version
        ]
        if entries:
            lines.append(f"add element {TABLE} {blocked} {{ {', '.join(entries)} }}")
        lines += [f"add rule {TABLE} {hook} {ip} saddr @{blocked} drop" for hook in ("input", "forward")]
        lines += [f"add rule {TABLE} {hook} {ip} daddr @{blocked} drop" for hook in ("forward", "output")]
        if witnessing:
            lines += _witnessing(version, ip, kind)
    return "\n".join(lines)


def _witnessing(version: int, ip: str, kind: str) -> Iterator[str]:
    for name, (direction, ends, requirements) in _WITNESSES.items():
        yield (
            f"add set {TABLE} {name}{version} {{ type {kind} . {kind} . inet_service; flags dynamic, timeout; "
            f"timeout {WITNESSED_S}s; size {_MAX_WITNESSED}; }}"
        )
        note = f"update @{name}{version} {{ {ends.format(ip=ip)} }}"
        data = f"meta nfproto ipv{version} tcp flags psh ct status assured ct direction {direction}"
        yield from (f"add rule {TABLE} {hook} {data} {required} {note}" for hook, required in requirements.items())


class Firewall:
    def __init__(self) -> None:
        self._written: tuple[Mapping[Address, float], bool] | None = None
        self._written_s = 0.0

    def hold(self, until_s: Mapping[Address, float], *, witnessing: bool) -> None:
        """Block these addresses and no others. The kernel ends each block at its time, whether or not we still run."""
        if self._written != (until_s, witnessing) or time.monotonic() - self._written_s >= _REWRITE_PERIOD_S:
            now_s = time.time()
            _nft(
                _script(
                    {host: end_s - now_s for host, end_s in until_s.items() if end_s > now_s}, witnessing=witnessing
                )
            )
            self._written, self._written_s = (until_s, witnessing), time.monotonic()

    def has_witnessed(self, client: str, server: str, port: int) -> bool:
        try:
            for name in _WITNESSES:
                _nft(f"get element {TABLE} {name}{6 if ':' in client else 4} {{ {client} . {server} . {port} }}")
        except InputError:
            return False
        return True

    def remove(self) -> None:
        """Whether or not the table is there."""
        if shutil.which("nft"):
            _nft(f"add table {TABLE}\ndelete table {TABLE}")
        self._written = None
