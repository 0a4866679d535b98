from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from publicsuffixlist import PSLFILE, PublicSuffixList

from hivegate_models.domains import split


@pytest.mark.parametrize(
    ("name", "subdomain", "registered"),
    [
        (b"example.com", b"", b"example.com"),
        (b"a.b.example.co.uk", b"a.b", b"example.co.uk"),
        (b"x.qwzkrt.ddns.net", b"x", b"qwzkrt.ddns.net"),
        (b"qwzkrt.duckdns.org", b"", b"qwzkrt.duckdns.org"),
        (b"qwzkrt.mooo.com", b"", b"qwzkrt.mooo.com"),
        (b"d3gr65n4l0n345.cloudfront.net", b"d3gr65n4l0n345", b"cloudfront.net"),
        (b"a.ylviifoq.bazar", b"a", b"ylviifoq.bazar"),
        (b"\xff\x00.example.org", b"\xff\x00", b"example.org"),
        (b"printer", b"printer", b""),
        (b"co.uk", b"co.uk", b""),
        (b"", b"", b""),
    ],
)
def test_examples(name, subdomain, registered):
    assert split(name) == (subdomain, registered)


def test_every_icann_rule_splits_as_the_library_does():
    library = PublicSuffixList(only_icann=True)
    lines = Path(PSLFILE).read_text("utf-8").partition("===END ICANN")[0].splitlines()
    rules = [line.lstrip("!").replace("*", "any") for line in lines if line and not line.startswith("//")]
    names = [(prefix + rule).encode("idna") for rule in rules for prefix in ("", "site.", "a.b.site.")]
    assert len(names) > 10_000
    assert [name for name in names if split(name)[1].decode() != (library.privatesuffix(name.decode()) or "")] == []


@given(st.lists(st.sampled_from([b"", b"co", b"uk", b"ck", b"www", b"*", b"!www", b"xn--"]) | st.binary(max_size=5)))
def test_any_bytes_split_into_a_start_and_an_end(labels):
    name = b".".join(labels)
    subdomain, registered = split(name)
    assert name.startswith(subdomain) and name.endswith(registered)
    assert len(name) - len(subdomain) - len(registered) in (0, 1)
