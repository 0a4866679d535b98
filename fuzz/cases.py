"""What a target is given, and how that is mutated.

A case is a list of parts, such as frames or messages. A part is four bytes that say how it is delivered, then its body.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

HEAD_BYTES = 4
_SEPARATOR = b"\xfa\xce||\xfa\xce"
_MOST_PARTS = 40
_NUMBERS = (0, 1, 2, 4, 8, 12, 16, 20, 53, 63, 64, 67, 127, 128, 192, 255, 256, 5353, 0x7FFF, 0xC00C, 1 << 20, -1, -2)
_VALUES = (
    *(None, True, False, 0, 1, -1, 2, 0.5, 1e-320, 3e38, 1e308, -1e308, float("nan"), float("inf")),
    *(2**31, 2**53, 2**62 - 1, 2**63, -(2**63) - 1, 10**400),
    *(
        "",
        " ",
        "0",
        "a" * 70,
        "a" * 5000,
        "\0",
        "\x1b[2J\n",
        "\ud800",
        "é\u202e",
        "../x",
        "{0}%s",
        "::1%\0",
        "1.2.3.4/33",
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "F64", "F16", "BF16", "I8", "U8", "I32", "BOOL"),
    *([], [[]], [0], [1, 1, 1], {}, {"": {}}),
)


class Part(NamedTuple):
    head: bytes
    body: bytes


class Target(NamedTuple):
    seeds: Callable[[], list[list[Part]]]
    run: Callable[[list[Part]], Any]
    """Raises for a fault. Returns what compiled and interpreted code must agree on."""
    modules: tuple[str, ...]
    """Those whose coverage guides the search, and is reported."""
    has_kernels: bool = False
    run_joined: Callable[[list[Part]], None] | None = None
    """For the parts of many cases at once."""


def part(body, *head):
    return Part(bytes(head).ljust(HEAD_BYTES, b"\0"), bytes(body))


def pack(parts):
    return _SEPARATOR.join(head + body for head, body in parts)


def unpack(data):
    return [part(each[HEAD_BYTES:], *each[:HEAD_BYTES]) for each in data.split(_SEPARATOR)]


def mutate(rng, parts, seeds):
    parts = list(parts)
    for _ in range(rng.choice((1, 1, 2, 3, 6))):
        at, draw = rng.randrange(len(parts)), rng.random()
        head, body = parts[at]
        if draw < 0.06:
            parts.insert(rng.randrange(len(parts) + 1), rng.choice(rng.choice((parts, rng.choice(seeds)))))
        elif draw < 0.09 and len(parts) > 1:
            del parts[at]
        elif draw < 0.2:
            changed = bytearray(head)
            changed[rng.randrange(HEAD_BYTES)] = rng.randrange(256)
            parts[at] = part(body, *changed)
        else:
            parts[at] = Part(head, _mutated_body(rng, body, rng.choice(rng.choice(seeds)).body))
    return parts[:_MOST_PARTS]


def _mutated_body(rng, body, other):
    if body.startswith(b"{") and rng.random() < 0.8:
        text, zero, rest = body.partition(b"\0")
        if rest and rng.random() < 0.5:
            return text + zero + _mutated_bytes(rng, rest, other)
        with suppress(ValueError, RecursionError):
            return json.dumps(_mutated_json(rng, json.loads(text))).encode() + zero + rest
    return _mutated_bytes(rng, body, other)


def _mutated_bytes(rng, body, other):
    at, draw = rng.randrange(min(len(body), rng.choice((64, 1 << 30))) + 1), rng.random()
    if draw < 0.4:
        width = rng.choice((1, 1, 2, 2, 4))
        number = rng.choice((*_NUMBERS, len(body), len(body) - at, at)) + rng.choice((0, 0, 0, 1, -1))
        return body[:at] + (number % 256**width).to_bytes(width, rng.choice(("big", "little"))) + body[at + width :]
    if draw < 0.7:
        flips = rng.choice((1 << rng.randrange(8), rng.randrange(256)))
        return body[:at] + bytes(byte ^ flips for byte in body[at : at + 1]) + body[at + 1 :]
    if draw < 0.8:
        return body[:at]
    span = rng.choice((1, 2, 4, 8, rng.randint(1, 70)))
    if draw < 0.86:
        return body[:at] + body[at + span :]
    if draw < 0.94:
        return body[:at] + body[at : at + span] * rng.choice((1, 3, 20, 70)) + body[at:]
    return body[:at] + other[rng.choice((at, rng.randrange(len(other) + 1))) :]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _mutated_json(rng, document):
    if not (places := list(_places(document))):
        return rng.choice(_VALUES)
    (holder, key), (donor, donated), draw = rng.choice(places), rng.choice(places), rng.random()
    if draw < 0.12:
        del holder[key]
    elif draw < 0.2 and isinstance(holder, dict):
        holder[str(rng.choice((donated, *_VALUES)))] = holder.pop(key)
    elif draw < 0.35:
        holder[key] = json.loads(json.dumps(donor[donated]))
    elif draw < 0.5 and isinstance(holder[key], int | list | str):
        holder[key] *= rng.choice((-1, 2, 30))
    else:
        holder[key] = rng.choice(_VALUES)
    return document
