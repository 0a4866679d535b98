"""Which unknown senders get entries in the tables. In a surge of them most are forged, and never come back.

So a sender is then only noted, in two bytes, and is admitted with its next flow.
"""

from hivegate.compiled import SECOND, Record, inner, prefetch, record

MAX_NOTED = 1 << 19
_BURST, _PER_SECOND = 1000.0, 50.0
"""More newcomers than this are a surge."""

NEWCOMERS = record(level="f8", time_us="i8", deferred="i8", noted=(record(tag="u2"), MAX_NOTED))


@inner
def expect(newcomers: Record, digest: int) -> None:
    if newcomers.level > _BURST:
        prefetch(newcomers.noted[digest & (MAX_NOTED - 1)])


@inner
def _level(newcomers: Record, now_us: int) -> float:
    return float(max(newcomers.level - (now_us - newcomers.time_us) * (_PER_SECOND / SECOND), 0.0))


@inner
def are_surging(newcomers: Record, now_us: int) -> bool:
    return _level(newcomers, now_us) >= _BURST


@inner
def admits(newcomers: Record, digest: int, now_us: int) -> bool:
    """Count a sender that has no entry. Returns whether it is to get one."""
    level = _level(newcomers, now_us)
    newcomers.level, newcomers.time_us = min(level + 1, 2 * _BURST), now_us
    if level < _BURST:
        return True
    noted, tag = newcomers.noted[digest & (MAX_NOTED - 1)], (digest >> 32) & 0xFFFF | 1
    known, noted.tag = noted.tag == tag, tag
    newcomers.deferred += not known
    return bool(known)
