"""From a model's verdicts on windows to routing incidents.

A model that learned from labelled runs flags any node of a network under attack. So the model decides that there is
an incident, and the nodes' conduct decides who is named.
"""

import math
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hivegate.decode.packets import ICMPV6
from hivegate.incidents.alerts import Facts
from hivegate.incidents.findings import Finding, Parties
from hivegate.incidents.kinds import KINDS
from hivegate.incidents.register import Register
from hivegate.incidents.timeline import Stepwise
from hivegate.incidents.verdicts import FLAGGING_SCORE, Verdicts
from hivegate.meter.rows import ROW
from hivegate.text import plural, span
from hivegate_trainer.rpl.conduct import MAX_NODES
from hivegate_trainer.rpl.messages import address_number, node_of

_SECOND_US = 1_000_000
_FADE_US = 300 * _SECOND_US
_RAISING_WEIGHT = 6
"""Flagged windows of one node, less its others."""
_PATIENCE_US = 60 * _SECOND_US
"""How long flagged traffic must last before it is reported without an offender. A network's start is over by then."""
_RPL_CONTROL = 155
_SIGNS = {
    # The least count that is an offence, and how it is told.
    "version": (1.5, "keeps announcing new DODAG versions, though it is not the root"),
    "solicitation": (15, "is flooding its neighbours with DIS messages"),  # A joining node sends two a minute.
    "rank": (4, "claims a rank that its place in the network does not allow"),
    "dropping": (6, "takes packets for other nodes and passes none on"),
}


class WindowReading(NamedTuple):
    windows: NDArray[Any]
    times_us: list[int]
    """For each window, its end on a clock that never steps back."""
    now_us: int


@dataclass(eq=False)
class _Node:
    model: str
    address: str
    """The link-local one, once that has been seen: a radio does not show the prefix of the others."""
    window: Any
    """Its latest."""
    first_us: int
    last_us: int
    weight: float = 0.0
    flagged: int = 0
    flagged_packets: float = 0.0
    score: float = 0.0
    soliciting_s: float = 0.0
    violations: int = 0
    sign: str | None = None
    strong_at_us: int = 0
    open: bool = False

    def take(self, window: Any, now_us: int, score: float) -> None:
        fade, flagged = math.exp((self.last_us - now_us) / _FADE_US), score >= FLAGGING_SCORE
        if not (self.weight or self.sign):
            self.first_us = now_us
        self.weight = max(self.weight * fade + (1 if flagged else -1), 0)
        self.flagged += flagged
        self.flagged_packets = self.flagged_packets * fade + flagged * window["packetcount"]
        self.soliciting_s = self.soliciting_s * fade + (window["DisCount"] > 0)
        self.violations = self.violations + 1 if window["RankViolation"] > 0 else 0
        self.address = window["src"] if window["src"].startswith("fe80:") else self.address
        self.window, self.last_us = window, now_us

    def offence(self) -> str | None:
        counts = (self.window["VersionLeads"], self.soliciting_s, self.violations, self.window["UnforwardedSeconds"])
        return next((sign for (sign, (least, _)), n in zip(_SIGNS.items(), counts, strict=True) if n >= least), None)

    def strong_us(self) -> int:
        return self.strong_at_us

    def release(self) -> None:
        self.open, self.sign, self.weight, self.flagged = False, None, 0.0, 0

    def finding(self, party: Parties) -> Finding:
        sample, name = self._sample(), self.address
        seconds = (self.strong_at_us - self.first_us) / _SECOND_US
        flagged = f"{plural(self.flagged, 'window')} in {span(seconds)}"
        if self.sign:
            summary = f"RPL node {name} {_SIGNS[self.sign][1]}; the model flagged {flagged}"
        else:
            summary = f"The model flags RPL traffic, most of it from node {name} ({flagged}); no node was seen to cheat"
        evidence: Facts = {"node": name, "sign": self.sign or "none", "windows": self.flagged, "seconds": seconds}
        return Finding(KINDS["routing"], sample, self.first_us, self.score, self.model, summary, evidence)

    def _sample(self) -> Any:
        sample = np.zeros(1, ROW)[0]
        sample["protocol"], sample["src_port"] = ICMPV6, _RPL_CONTROL
        sample["offset_us"] = self.last_us - _SECOND_US - 1000 * self.window["TIME_MILLISECONDS"]
        for end, address in (("src", self.address), ("dst", self.window["dst"])):
            halves = np.frombuffer(address_number(address).to_bytes(16), ">i8")
            sample[end]["address"], sample[end]["inside"] = tuple(halves), True
        return sample


class RoutingDetector(Stepwise[tuple[Any, float]]):
    def __init__(self, register: Register, verdicts: Verdicts) -> None:
        super().__init__(register)
        self._verdicts = verdicts
        self._nodes: OrderedDict[int, _Node] = OrderedDict()
        self._offenders: dict[_Node, None] = {}
        self._named: _Node | None = None
        self._strong_since_us = self._strong_us = -_FADE_US
        self._evicted = 0

    @property
    def counts(self) -> dict[str, int]:
        return {"nodes evicted": self._evicted}

    def give(self, reading: WindowReading) -> None:
        windows = reading.windows
        known = [name for name in windows.dtype.names or () if not windows[name].dtype.hasobject]
        self._verdicts.require([name for name in known if not np.isnan(windows[name]).any()], "a packet list")
        scores, _ = self._verdicts.judge(windows.__getitem__)
        self._waiting.extend(zip(reading.times_us, zip(windows, scores.tolist(), strict=True), strict=True))

    def _weigh(self, now_us: int, clue: tuple[Any, float]) -> None:
        window, score = clue
        node = self._node(window, now_us)
        node.take(window, now_us, score)
        if sign := node.offence():
            node.sign, self._offenders[node] = sign, None
        else:
            self._offenders.pop(node, None)
        if node.weight < _RAISING_WEIGHT or score < FLAGGING_SCORE:
            return
        if now_us - self._strong_us > _PATIENCE_US:
            self._strong_since_us = now_us
        self._strong_us = now_us
        if suspect := self._suspect(node, now_us):
            suspect.strong_at_us = now_us
            if not suspect.open:
                self._raised = self._named = suspect
                suspect.open, suspect.score = True, score

    def _suspect(self, flagged: _Node, now_us: int) -> _Node | None:
        """An offender, if there is one. Else the node that has been named already, or in the end the busiest."""
        self._offenders = {node: None for node in self._offenders if now_us - node.last_us < _FADE_US}
        if flagged in self._offenders:
            return flagged
        if self._offenders:
            return min(self._offenders, key=lambda node: node.strong_at_us)
        if self._named and self._named.open:
            return self._named
        if now_us - self._strong_since_us < _PATIENCE_US:
            return None
        busiest = max(self._nodes.values(), key=lambda node: node.flagged_packets * (now_us - node.last_us < _FADE_US))
        busiest.sign = None
        return busiest

    def _node(self, window: Any, now_us: int) -> _Node:
        name = node_of(address_number(window["src"]))
        node = self._nodes.setdefault(name, _Node(self._verdicts.model, window["src"], window, now_us, now_us))
        self._nodes.move_to_end(name)
        if len(self._nodes) > MAX_NODES:
            self._offenders.pop(self._nodes.popitem(last=False)[1], None)
            self._evicted += 1
        return node
