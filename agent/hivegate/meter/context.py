"""Host context: what the parties to a flow have been doing lately, from five points of view.

| View    | Key                         | Its `spread` counts |
|---------|-----------------------------|---------------------|
| source  | sender                      | new peers           |
| pair    | sender, receiver            | new ports           |
| service | sender, port                | new peers           |
| channel | sender, receiver, port      | nothing             |
| target  | receiver                    | new senders         |

A flow is counted when it starts, and its outcome when it is looked at. Counts fade exponentially; shares are running
means over about the last SHARE_FLOWS flows.
"""

import math

import numpy as np

from hivegate import slots
from hivegate.addresses import is_group, is_ipv4
from hivegate.compiled import SECOND, Record, inner, record
from hivegate.decode.packets import TCP

HORIZONS_S = (2, 20, 300)
"""Nominal. The time constants are 300 s, a sixteenth of that, and an eighth of that, so one exponential serves."""
MAX_ENTRIES = 1 << 17
SHARE_FLOWS = 24
FORGOTTEN_US = 600 * SECOND
"""After this silence, a peer or port is new again."""
_FADE_STEP_US = 30_000
_CROWD = 1000  # New senders within the shortest horizon, beyond which they are taken to be spoofed.

_COUNT = ("f4", len(HORIZONS_S))
_ENTRY = record(
    faded_us="i8",
    started_us="i8",
    flows=_COUNT,
    spread=_COUNT,
    failures=_COUNT,
    sent=_COUNT,
    received=_COUNT,
    outcomes="f4",
    denials="f4",
    failed_share="f4",
    mute_share="f4",  # The connection was accepted, but the peer sent no payload.
    held_share="f4",  # The connection was still open after a second.
    near_share="f4",  # A new peer lay in the same /24 or /112 as the last.
    gap="f4",  # Mean and mean deviation of the logarithm of the milliseconds between flows.
    gap_deviation="f4",
    size="f4",  # The same for the payload bytes of finished flows.
    size_deviation="f4",
    last_block="i4",
)
_VIEWS = record(source="i4", pair="i4", service="i4", channel="i4", target="i4")
CONTEXT = record(views=_VIEWS, blank=_ENTRY, index=slots.index(MAX_ENTRIES), entries=(_ENTRY, MAX_ENTRIES))
"""`views` holds the entries of the flow that was last passed to `visit`."""


@inner
def _fade(entry: Record, now_us: int) -> None:
    if now_us - entry.faded_us < _FADE_STEP_US:
        return
    # The floor keeps the powers below out of the slow subnormal range.
    slow = math.exp(max((entry.faded_us - now_us) * (1 / (300 * SECOND)), -20.0))
    entry.faded_us = now_us
    entry.outcomes *= slow
    entry.denials *= slow
    middle = ((slow * slow) ** 2) ** 4
    quick = middle**8 if middle > 0.1 else 0.0
    for horizon, factor in enumerate((quick, middle if middle > 1e-8 else 0.0, slow)):
        _scale(entry, horizon, np.float32(factor))


@inner
def _scale(entry: Record, horizon: int, factor: np.float32) -> None:
    dust = np.float32(2.0**-10)  # Adding and removing it rounds a vanishing count to zero.
    entry.flows[horizon] = entry.flows[horizon] * factor + dust - dust
    entry.spread[horizon] = entry.spread[horizon] * factor + dust - dust
    entry.failures[horizon] = entry.failures[horizon] * factor + dust - dust
    entry.sent[horizon] = entry.sent[horizon] * factor + dust - dust
    entry.received[horizon] = entry.received[horizon] * factor + dust - dust


@inner
def _entry(context: Record, digest: int, worth: int, now_us: int) -> int:
    slot, taken = slots.claim(context.index, digest, worth)
    entry = context.entries[slot]
    if taken:
        context.entries[slot] = context.blank
        entry.faded_us = now_us
    else:
        _fade(entry, now_us)
        # A busy entry outlives a quiet one, by up to ten minutes.
        busy = worth + 20 * int(min(entry.flows[2], np.float32(30)))
        context.index.slots[slot].worth = max(context.index.slots[slot].worth, busy)
    return slot


@inner
def _pair_digest(key: Record, src: Record, dst: Record) -> int:
    return slots.mix(key, slots.mix(key, src.low, src.high), slots.mix(key, dst.low, ~dst.high))


@inner
def visit(context: Record, key: Record, flow: Record, now_us: int) -> None:
    """Point `context.views` at the flow's entries."""
    # Replies are kept apart, so that answering an attack does not make a host look like an attacker.
    source = slots.mix(key, flow.src.low, flow.src.high) + (flow.reply << 40)
    target = slots.mix(key, flow.dst.low, ~flow.dst.high)
    pair = slots.mix(key, source, target)
    port = flow.protocol << 16 | flow.dst_port
    views = context.views
    worth = slots.recency(now_us)
    views.target = _entry(context, target, worth, now_us)
    if context.entries[views.target].spread[0] > _CROWD:
        worth -= 3600  # Spoofed senders push out each other, not the other hosts.
    views.source = _entry(context, source, worth, now_us)
    views.pair = _entry(context, pair, worth, now_us)
    views.service = _entry(context, slots.mix(key, source, port), worth, now_us)
    views.channel = _entry(context, slots.mix(key, pair, port), worth, now_us)


@inner
def was_just_called(context: Record, key: Record, flow: Record, now_us: int) -> bool:
    """Whether the flow's receiver began a flow to its sender within the last ten seconds."""
    slot = slots.find(context.index, _pair_digest(key, flow.dst, flow.src))
    return bool(slot >= 0 and now_us - context.entries[slot].started_us < 10 * SECOND)


@inner
def _count_start(entry: Record, novel: bool, now_us: int) -> None:
    entry.started_us = now_us
    for horizon in range(len(HORIZONS_S)):
        entry.flows[horizon] += np.float32(1)
        entry.spread[horizon] += np.float32(novel)


@inner
def _step(count: float) -> np.float32:
    return np.float32(1) / min(max(np.float32(count), np.float32(1)), np.float32(SHARE_FLOWS))


@inner
def count_start(context: Record, flow: Record, now_us: int) -> None:
    """Count a new flow in the visited entries."""
    views, entries = context.views, context.entries
    service, channel = entries[views.service], entries[views.channel]
    new_pair = now_us - entries[views.pair].started_us > FORGOTTEN_US
    new_channel = now_us - channel.started_us > FORGOTTEN_US
    if new_channel:
        block = (flow.dst.low >> (8 if is_ipv4(flow.dst) else 16)) & 0x7FFFFFFF
        service.near_share += _step(service.spread[2] + np.float32(1)) * ((block == service.last_block) - service.near_share)
        service.last_block = block
    else:
        gap = math.log(np.float32(1 + (now_us - channel.started_us) * 1e-3))
        step = _step(channel.flows[2]) if channel.gap else np.float32(1)
        channel.gap_deviation += step * (abs(gap - channel.gap) - channel.gap_deviation) if channel.gap else 0
        channel.gap += step * (gap - channel.gap)
    _count_start(entries[views.source], new_pair, now_us)
    _count_start(entries[views.pair], new_channel, now_us)
    _count_start(service, new_channel, now_us)
    _count_start(channel, False, now_us)
    _count_start(entries[views.target], new_pair, now_us)


@inner
def has_failed(flow: Record) -> bool:
    return not (flow.answered or flow.expired or is_group(flow.dst))


@inner
def count_look(context: Record, flow: Record) -> None:
    """Count in the visited entries what the flow has done since it was last looked at."""
    views = context.views
    sent, received = np.float32(flow.sides[0].fresh_segments), np.float32(flow.sides[1].fresh_segments)
    failed = np.float32(not flow.looked and has_failed(flow))
    accepted = flow.protocol == TCP and flow.answered
    mute = np.float32(accepted and flow.sides[1].payload_bytes == 0 and flow.sides[1].packets > 0)
    held = np.float32(accepted and not flow.closed)
    for slot in (views.source, views.pair, views.service, views.channel, views.target):
        entry = context.entries[slot]
        for horizon in range(len(HORIZONS_S)):
            entry.sent[horizon] += sent
            entry.received[horizon] += received
            entry.failures[horizon] += failed
        entry.denials += np.float32(flow.fresh_denials)
        if not flow.looked:
            entry.outcomes += np.float32(1)
            step = _step(entry.outcomes)
            entry.failed_share += step * (failed - entry.failed_share)
            entry.mute_share += step * (mute - entry.mute_share)
            entry.held_share += step * (held - entry.held_share)
    if flow.closed and not flow.tallied:
        flow.tallied = True
        channel = context.entries[views.channel]
        size = math.log(np.float32(2) + flow.sides[0].payload_bytes + flow.sides[1].payload_bytes)
        step = _step(min(channel.outcomes, np.float32(8))) if channel.size else np.float32(1)
        channel.size_deviation += step * (abs(size - channel.size) - channel.size_deviation) if channel.size else 0
        channel.size += step * (size - channel.size)
