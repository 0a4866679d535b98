"""The input of the name network. A change here changes the meaning of every name bundle: raise the format version.

A name gives up to two texts, which one network reads apart. Each is a marker and then a token for each byte.

- The domain text is the registered label, marked with its suffix. It decides the `dga` score.
- The host text is the labels under the zone, marked with their length. It decides the `dns_tunnel` score, and never
  shows the zone.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hivegate_models.domains import dynamic_dns_zones, split

CLASSES = ("benign", "dga", "dns_tunnel")
BENIGN, DGA, DNS_TUNNEL = range(len(CLASSES))
MAX_TOKENS = 32
# A text is padded to the next of these lengths. That depends on the text alone, so its batch cannot change its score.
BUCKETS = (6, 8, 10, 12, 14, 16, 20, 24, 28, MAX_TOKENS)
# Shorter subdomains carry too little to tell, and skipping `www` and `api` saves time.
_SHORTEST_HOST = 5
_LONGEST_LABEL_TOKENS = 20
_BATCH_TEXTS = 256

_ALPHABET = b"abcdefghijklmnopqrstuvwxyz0123456789-_."
SUFFIXES = (
    b"com net org ru biz info eu top cc xyz in kz cn com.cn pw su tv pl click work jp co.jp me co.uk ws name de tw hk "
    b"to so us co ir tk com.br fr club ch se it pro nl edu win es gr mx link com.au one vip ca io la cz space be im kr "
    b"tech ua sc sh gov ac nu ms bz vn ro online site shop cloud app dev ai live"
).split()
# Names that no registry hands out: reverse look-ups, multicast DNS and the suffixes of home and office networks.
LOCAL_SUFFIXES = frozenset(b"arpa local localhost localdomain lan home internal intranet corp private".split())
_HOST_LENGTHS = (31, 40, 52, 63, 100)

# Token 0 is padding.
_OTHER_BYTE = len(_ALPHABET) + 1
_OTHER_SUFFIX, _DYNAMIC_DNS, _FIRST_SUFFIX = range(_OTHER_BYTE + 1, _OTHER_BYTE + 4)
FIRST_HOST_MARKER = _FIRST_SUFFIX + len(SUFFIXES)
VOCABULARY = FIRST_HOST_MARKER + len(_HOST_LENGTHS) + 1

_BYTE_TOKENS = bytes(_ALPHABET.find(byte) + 1 or _OTHER_BYTE for byte in range(256))
_SUFFIX_MARKERS = {suffix: bytes([token]) for token, suffix in enumerate(SUFFIXES, _FIRST_SUFFIX)}
_HOST_MARKERS = [bytes([FIRST_HOST_MARKER + sum(length > limit for limit in _HOST_LENGTHS)]) for length in range(256)]


def texts(name: bytes) -> tuple[bytes, bytes]:
    """The domain text and the host text of a lower-case name. An empty text stands for a score of 0."""
    subdomain, registered = split(name)
    label, _, suffix = registered.partition(b".")
    marker = _SUFFIX_MARKERS.get(suffix)
    if marker is None:
        if not registered or suffix.rpartition(b".")[2] in LOCAL_SUFFIXES:
            return b"", b""
        marker = bytes([_DYNAMIC_DNS if suffix in dynamic_dns_zones() else _OTHER_SUFFIX])
    # Punycode looks random whatever it spells.
    domain = b"" if label.startswith(b"xn--") else marker + label[: MAX_TOKENS - 1].translate(_BYTE_TOKENS)
    return domain, host_text(subdomain)


def host_text(subdomain: bytes) -> bytes:
    """A long subdomain is read around the end of its longest label.

    Harmless labels in front then cannot hide a payload, and the text shows what follows: more data, or plain words.
    """
    length, room = len(subdomain), MAX_TOKENS - 1
    if length < _SHORTEST_HOST:
        return b""
    if length > room:
        longest = max(subdomain.split(b"."), key=len)
        start = min(max(subdomain.find(longest) + len(longest) - _LONGEST_LABEL_TOKENS, 0), length - room)
        subdomain = subdomain[start : start + room]
    return _HOST_MARKERS[min(length, 255)] + subdomain.translate(_BYTE_TOKENS)


def token_matrix(encoded: Sequence[bytes]) -> NDArray[np.uint8]:
    """A row of MAX_TOKENS for each text."""
    return np.array(encoded, f"S{MAX_TOKENS}").view(np.uint8).reshape(-1, MAX_TOKENS)


def buckets(tokens: NDArray[np.uint8]) -> Iterator[tuple[NDArray[np.intp], int]]:
    """The rows of a token matrix that share a padded length, with that length. Empty texts are in no bucket."""
    indices = np.searchsorted((0, *BUCKETS), np.count_nonzero(tokens, axis=1))
    for index in np.flatnonzero(np.bincount(indices)[1:]):
        yield np.flatnonzero(indices == index + 1), BUCKETS[index]


def by_bucket(
    network: Callable[[NDArray[np.int32]], NDArray[np.float32]], tokens: NDArray[np.uint8]
) -> NDArray[np.float32]:
    """The network's output for each row of a token matrix; zeros for an empty text."""
    scores = np.zeros((len(tokens), len(CLASSES)), np.float32)
    for rows, length in buckets(tokens):
        for start in range(0, len(rows), _BATCH_TEXTS):
            batch = rows[start : start + _BATCH_TEXTS]
            scores[batch] = network(tokens[batch, :length].astype(np.int32))
    return scores
