"""How much one look-up counts towards a `dga` or `dns_tunnel` incident: its score, together with the replies."""

import math
import re
from typing import NamedTuple

from hivegate.meter.dns import LONGEST_TOP_LABEL
from hivegate.meter.lookups import ORDINARY_TYPES
from hivegate_models.domains import split, top_level_domains
from hivegate_models.tokens import LOCAL_SUFFIXES

DGA_THRESHOLD = 12.0
DGA_FADE_S = 3600
TUNNEL_THRESHOLD = 12.0
TUNNEL_FADE_S = 900

# A score's log-odds: at the first a failing domain counts neither way, and at the second it counts in full.
_NEUTRAL_LOG_ODDS, _CERTAIN_LOG_ODDS = -2.0, 2.5
_RUN_WEIGHT = 0.4
_BULKY_ANSWER_BYTES = 150

_BROWSER_PROBE = re.compile(rb"[a-z]{7,15}")
_SERVICE_LABEL = re.compile(rb"(^|\.)_(tcp|udp|tls|dmarc|domainkey|spf|mta-sts|acme-challenge|msdcs)(\.|$)")
_REVERSED_ADDRESS = re.compile(rb"(\d{1,3}\.){3}\d{1,3}(\.|$)|([0-9a-f]\.){16}")
_WHOLE_NAME = re.compile(rb"[a-z0-9]\.(com|net|org|io|co|de|uk|ru|cn|info|tv|me)(\.[a-z0-9-]{1,20}){0,3}$")


class ZoneCounts(NamedTuple):
    """As `lookups.ZONE_COUNTS`."""

    names: int
    name_bytes: int
    replies: int
    answer_bytes: int
    verdicts: int
    visits: int


def failing_domain(name: bytes) -> tuple[bytes, bool]:
    """The registered domain that a failed look-up tells of, or b"", and whether the domain itself was asked for."""
    subdomain, domain = split(name)
    if domain.rpartition(b".")[2] in LOCAL_SUFFIXES or domain.startswith(b"xn--"):
        return b"", False
    return domain, subdomain in (b"", b"www")


def dga_weight(domain: bytes, bare: bool, known: bool, score: float, successes: float) -> float:
    """`successes` is how many of the device's look-ups resolved for each that failed, just before this one."""
    if known:  # Real domains fail too, behind an ad blocker or a broken resolver.
        return -1.0 if bare else 0.0
    log_odds = math.log((score + 1e-6) / (1 + 1e-6 - score))
    by_score = min((log_odds - _NEUTRAL_LOG_ODDS) / (_CERTAIN_LOG_ODDS - _NEUTRAL_LOG_ODDS), 1.0)
    if not bare:  # Generators seldom add a host; advertisers nearly always do.
        return max(by_score - 0.2, 0.0)
    # Names made of words look real, and show only as one failure after another.
    weight = max(by_score, _RUN_WEIGHT - 2 * _RUN_WEIGHT * min(successes, 1.0))
    label, _, suffix = domain.partition(b".")
    if _BROWSER_PROBE.fullmatch(label) and b"." not in suffix and suffix not in top_level_domains():
        return min(weight, 0.35)  # As a browser's probe looks under a private search suffix.
    return weight


def tunnel_parts(name: bytes) -> tuple[bytes, bytes]:
    """The labels that might carry data, and their zone; or b"" twice for a name with a harmless explanation."""
    if len(name.rpartition(b".")[2]) > LONGEST_TOP_LABEL:
        zone, _, labels = name.partition(b".")
        return labels, zone
    labels, zone = split(name)
    if not zone or zone.endswith((b".arpa", b".local")):
        return b"", b""
    # Block lists and search suffixes wrap an address or a whole name; a long name has room for data besides.
    if len(labels) < 100 and (
        _SERVICE_LABEL.search(labels) or _REVERSED_ADDRESS.match(labels) or _WHOLE_NAME.search(labels)
    ):
        return b"", b""
    return labels, zone


def tunnel_weight(labels: bytes, query_type: int, encoded: bool, zone: ZoneCounts) -> float:
    """`encoded` is the name network's verdict on the labels."""
    if query_type not in ORDINARY_TYPES:  # Its answers can carry data, which is rare for so many names in one zone.
        bulky = zone.answer_bytes >= _BULKY_ANSWER_BYTES * max(zone.replies, 1)
        return 1.0 if bulky or (encoded and len(labels) > 64) else 0.5 if encoded else 0.25
    if not encoded:
        return 0.0
    if len(labels) >= 100:
        return 1.0
    if zone.verdicts or _BROWSER_PROBE.fullmatch(labels.partition(b".")[0]):
        return 0.0
    return 0.4 if len(labels) >= 45 else 0.12
