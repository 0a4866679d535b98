import pytest

from hivegate_models.tokens import FIRST_HOST_MARKER, VOCABULARY, buckets, host_text, texts, token_matrix


def test_the_encoding_that_bundles_were_trained_on():
    assert texts(b"z9-_.\xff.abc.com") == (bytes([43, 1, 2, 3]), bytes([FIRST_HOST_MARKER, 26, 36, 37, 38, 39, 40]))
    assert [texts(name)[0][0] for name in (b"a.bazar", b"a.ddns.net", b"a.live")] == [41, 42, FIRST_HOST_MARKER - 1]
    assert (FIRST_HOST_MARKER, VOCABULARY) == (122, 128)


@pytest.mark.parametrize(
    "name",
    [b"", b"xkqzjwvbt", b"xkqzjwvbt.local", b"xkqzjwvbt.lan", b"9.1.168.192.in-addr.arpa", b"www.xn--fiq228c.com"],
)
def test_names_that_are_not_judged(name):
    assert texts(name) == (b"", b"")


def test_labels_in_front_do_not_hide_a_payload():
    payload = b"0123456789abcdef" * 3
    assert host_text(b"static.images.content.delivery.eu." + payload)[1:] == host_text(payload)[1:]


def test_a_text_goes_to_the_next_length_up():
    tokens = token_matrix([b"\1" * length for length in (0, 1, 6, 7, 32)])
    assert [(list(rows), length) for rows, length in buckets(tokens)] == [([1, 2], 6), ([3], 8), ([4], 32)]
