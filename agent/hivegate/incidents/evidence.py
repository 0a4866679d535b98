"""Adding up flagged rows per suspect: the offender of a scan or of password guessing, the target of a flood.

A suspect's weight rises with each flagged flow and fades with time. Its counts are of flagged flows only.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hivegate import slots
from hivegate.compiled import SECOND, Record, Records, inner, kernel, record
from hivegate.decode.packets import ARP, TCP, UDP
from hivegate.meter.rows import ROW
from hivegate_models.errors import ModelError

KIND_NAMES = ("scan", "flood", "bruteforce")
SCAN, FLOOD, BRUTEFORCE = range(3)
_FADE_US = (120 * SECOND, 20 * SECOND, 300 * SECOND)

MAX_SUSPECTS = 1 << 12
MAX_TALLIES = 1 << 18
"""Distinct flows, hosts and ports, over all suspects. Beyond it, some are counted again."""
MANY_REFLECTORS = 12
_BUSY_PACKETS = 50
_BUSY_WEIGHT = 25.0
_RAISED_WORTH = 86_400

WATCHED, RAISED, KNOCKING = range(3)
"""A knocking suspect is raised again as soon as it gets an answer."""

SUSPECT = record(
    serial="i8",
    kind="i8",
    status="i8",
    weight="f8",
    weighed_us="i8",
    strong_us="i8",  # When the weight was last at its threshold.
    first_us="i8",
    last_us="i8",
    rows="i8",
    score_sum="f8",
    flows="i8",
    packets="i8",
    bytes="f8",
    answered="i8",
    held="i8",
    replies="i8",
    denials="i8",
    hosts="i8",
    ports="i8",
    top_host_packets="f8",
    top_port_packets="f8",
    top_port="i8",
    top_protocol="i8",
    sample=ROW,  # Of the busiest host on the other side.
)
_RULE = record(column="i8", score="f8", weight="f8")
_STATE = record(
    key=slots.KEY,
    rules=(_RULE, len(KIND_NAMES)),
    serial="i8",
    blank=SUSPECT,
    index=slots.index(MAX_SUSPECTS),
    suspects=(SUSPECT, MAX_SUSPECTS),
    tally_index=slots.index(MAX_TALLIES),
    tallies=("f4", MAX_TALLIES),
)


class Evidence:
    """`thresholds` holds for each kind the score that flags a row, and under KIND_weight what raises a suspect."""

    def __init__(self, classes: Sequence[str], thresholds: Mapping[str, float], seed: int | None) -> None:
        self._states = np.zeros(1, _STATE)
        state = self._states[0]
        state["key"] = slots.make_key(seed)
        for number, name in enumerate(KIND_NAMES):
            if name not in classes or name not in thresholds or f"{name}_weight" not in thresholds:
                raise ModelError(f"the flow model has no class or thresholds for {name}; use another model")
            state["rules"][number] = (classes.index(name), thresholds[name], thresholds[f"{name}_weight"])
        self.suspects: Records = state["suspects"]

    def weigh(self, rows: Records, scores: NDArray[np.float32], at: int, until_us: int) -> tuple[int, int]:
        """Take rows from `at` until a time, or until a suspect is raised. Returns the next row, and its slot or -1."""
        return _weigh(self._states, rows, scores, at, until_us)

    @property
    def evicted(self) -> int:
        return int(self._states[0]["index"]["evicted"])


@inner
def _tally(state: Record, suspect: Record, what: int, value: int, amount: float, now_us: int) -> tuple[float, bool]:
    """Add to the suspect's count for one flow, host or port. Returns the sum, and whether it is the first."""
    # A count that keeps growing outlives the single entries of a spoofed flood.
    digest = slots.mix(state.key, suspect.serial * 4 + what, value)
    slot, taken = slots.claim(state.tally_index, digest, slots.recency(now_us))
    state.tallies[slot] = amount if taken else state.tallies[slot] + amount
    if not taken:
        state.tally_index.slots[slot].worth = slots.recency(now_us) + 60
    return state.tallies[slot], taken


@inner
def _suspect(state: Record, kind: int, row: Record) -> int:
    subject = row.dst.address if kind == FLOOD else row.src.address
    digest = slots.mix(state.key, subject.low, subject.high + kind)
    slot, taken = slots.claim(state.index, digest, slots.recency(row.time_us))
    suspect = state.suspects[slot]
    if row.time_us > suspect.weighed_us:
        suspect.weight *= math.exp(max((suspect.weighed_us - row.time_us) / _FADE_US[kind], -30.0))
    if taken or (suspect.status == WATCHED and suspect.weight < 0.25 and row.time_us - suspect.weighed_us > SECOND):
        state.suspects[slot] = state.blank
        state.serial += 1
        suspect.serial, suspect.kind, suspect.first_us = state.serial, kind, row.began_us
    suspect.weighed_us = row.time_us
    return slot


@inner
def _count(state: Record, suspect: Record, row: Record, score: float) -> float:
    """Add the row to the suspect's counts. Returns its weight."""
    now_us, packets = row.time_us, float(row.packets)
    other = row.src.address if suspect.kind == FLOOD else row.dst.address
    host_packets, new_host = _tally(state, suspect, 0, slots.mix(state.key, other.low, other.high), packets, now_us)
    port = row.dst_port if row.protocol in (TCP, UDP) else 0
    port_packets, new_port = _tally(state, suspect, 1, row.protocol << 16 | port, packets, now_us)
    new_flow = _tally(state, suspect, 2, row.flow, packets, now_us)[1] or row.first
    if host_packets > suspect.top_host_packets:
        suspect.top_host_packets, suspect.sample = host_packets, row
    if port_packets > suspect.top_port_packets:
        suspect.top_port_packets, suspect.top_port, suspect.top_protocol = port_packets, port, row.protocol
    suspect.first_us, suspect.last_us = min(suspect.first_us, row.began_us), max(suspect.last_us, row.last_us)
    suspect.sample.offset_us = row.offset_us
    suspect.rows += 1
    suspect.score_sum += score
    suspect.packets += row.packets
    suspect.bytes += row.bytes
    suspect.denials += row.denials
    suspect.hosts += new_host
    suspect.ports += new_port
    if new_flow:
        suspect.flows += 1
        suspect.answered += row.answered
        suspect.held += row.answered and row.open and row.protocol == TCP
        suspect.replies += row.reply
    if suspect.kind == BRUTEFORCE:
        return float(max(1.0 * new_flow, row.denials / 2))
    if suspect.kind == SCAN:
        return 1.0 * new_flow
    if row.reply and suspect.hosts < MANY_REFLECTORS:  # Replies from a few hosts are what a victim sends.
        return 0.0
    return _BUSY_WEIGHT if row.packets >= _BUSY_PACKETS else 1.0 * new_flow


@kernel
def _weigh(states: Records, rows: Records, scores: NDArray[np.float32], at: int, until_us: int) -> tuple[int, int]:
    state = states[0]
    while at < len(rows) and rows[at].time_us < until_us:
        row, line = rows[at], scores[at]
        at += 1
        kind = 0
        while kind < len(state.rules) and not line[state.rules[kind].column] >= state.rules[kind].score:
            kind += 1
        if kind == len(state.rules) or row.packets == 0:
            continue
        if (row.reply and kind != FLOOD) or (row.protocol == ARP and kind != SCAN):
            continue
        slot = _suspect(state, kind, row)
        suspect, rule = state.suspects[slot], state.rules[kind]
        suspect.weight += _count(state, suspect, row, float(line[rule.column]))
        worth = slots.recency(row.time_us) + int(min(suspect.weight, 60.0) * 10)
        if suspect.weight >= rule.weight:
            suspect.strong_us = row.time_us
            worth += _RAISED_WORTH * row.src.inside
        state.index.slots[slot].worth = worth + _RAISED_WORTH * (suspect.status == RAISED)
        if (suspect.status == WATCHED and suspect.weight >= rule.weight) or (suspect.status == KNOCKING and row.answered):
            suspect.status = RAISED
            return at, slot
    return at, -1
