"""DNS messages (RFC 1035): the question, the outcome, and the addresses that the answers name."""

from hivegate import slots
from hivegate.addresses import IPV4_PREFIX
from hivegate.compiled import Bytes, Record, be16, be32, be64, inner, record, u8

MAX_NAME_BYTES = 253
MAX_POINTERS = 32
MAX_ANSWERS = 64
MAX_NAMED_ADDRESSES = 1 << 15
HEADER_BYTES = 12
A, AAAA = 1, 28

SOUND, CUT, POINTER_LOOP, OVERLONG, MALFORMED = range(5)
PROBLEMS = {
    CUT: "cut DNS message",
    POINTER_LOOP: "DNS pointer loop",
    OVERLONG: "overlong DNS name",
    MALFORMED: "malformed DNS message",
}

NAME = record(length="u1", text=("u1", MAX_NAME_BYTES))
MESSAGE = record(id="u2", type="u2", response="?", code="u1", answers="u2", ttl="u4", name=NAME)
DNS = record(
    messages="i8",
    problems=("i8", len(PROBLEMS) + 1),
    message=MESSAGE,
    named=slots.index(MAX_NAMED_ADDRESSES),
)
"""`message` is the one last read."""


@inner
def _read_name(data: Bytes, at: int, name: Record) -> int:
    """Read a name as dotted lower case. Returns the offset after it, or a negated problem."""
    length = pointers = after = 0
    while at < len(data):
        size = u8(data, at)
        if size == 0:
            name.length = length
            return after if after else at + 1
        if size >= 0xC0:
            pointers += 1
            if pointers > MAX_POINTERS:
                return -POINTER_LOOP
            if at + 2 > len(data):
                break
            after = after if after else at + 2
            at = be16(data, at) & 0x3FFF
            continue
        if size > 63:
            return -MALFORMED
        if at + 1 + size > len(data):
            break
        if length + (length > 0) + size > MAX_NAME_BYTES:
            return -OVERLONG
        if length:
            name.text[length] = ord(".")
            length += 1
        for offset in range(size):
            byte = u8(data, at + 1 + offset)
            name.text[length + offset] = byte | 0x20 if 0x41 <= byte <= 0x5A else byte
        length += size
        at += 1 + size
    return -CUT


@inner
def _skip_name(data: Bytes, at: int) -> int:
    while at < len(data) and 0 < u8(data, at) < 0xC0:
        at += 1 + u8(data, at)
    return at + (2 if at < len(data) and u8(data, at) else 1)


@inner
def _read_answers(dns: Record, key: Record, data: Bytes, at: int, now_us: int) -> int:
    message = dns.message
    for _ in range(min(message.answers, MAX_ANSWERS)):
        at = _skip_name(data, at) + 10
        if at > len(data) or at + be16(data, at - 2) > len(data):
            return CUT
        kind, size = be16(data, at - 10), be16(data, at - 2)
        if (kind == A and size == 4) or (kind == AAAA and size == 16):
            high, low = (0, IPV4_PREFIX | be32(data, at)) if kind == A else (be64(data, at), be64(data, at + 8))
            slots.claim(dns.named, slots.mix(key, low, high), slots.recency(now_us))
            if kind == A and message.ttl == 0:
                message.ttl = be32(data, at - 6)
        at += size
    return SOUND


@inner
def read(dns: Record, key: Record, data: Bytes, now_us: int) -> bool:
    """Read one message into `dns.message`. Returns whether it holds a question."""
    dns.messages += 1
    if len(data) < HEADER_BYTES:
        dns.problems[CUT] += 1
        return False
    flags = be16(data, 2)
    if flags & 0x7800 or be16(data, 4) == 0:  # Not a plain query, or a bare error.
        return False
    message = dns.message
    at = _read_name(data, HEADER_BYTES, message.name) if be16(data, 4) == 1 else -MALFORMED
    if at < 0 or at + 4 > len(data):
        dns.problems[-at if at < 0 else CUT] += 1
        return False
    message.id, message.type, message.ttl = be16(data, 0), be16(data, at), 0
    message.response, message.code, message.answers = flags & 0x8000 != 0, flags & 0xF, be16(data, 6)
    if message.response and _read_answers(dns, key, data, at + 4, now_us) == CUT:
        dns.problems[CUT] += 1
    return True


@inner
def was_named(dns: Record, key: Record, address: Record) -> bool:
    return slots.find(dns.named, slots.mix(key, address.low, address.high)) >= 0
