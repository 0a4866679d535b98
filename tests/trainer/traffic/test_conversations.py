"""The packet builders, read back by scapy as an independent decoder."""

import io

import numpy as np
import pytest
from scapy.layers.dhcp import DHCP
from scapy.layers.dns import DNS
from scapy.layers.inet import IP, TCP, UDP, IPerror, UDPerror, defragment
from scapy.layers.inet6 import IPerror6, defragment6
from scapy.layers.l2 import ARP
from scapy.utils import rdpcap

from hivegate_trainer.traffic import EPOCH_S, Scene, Tap, address_texts, among, parse_addresses, table
from hivegate_trainer.traffic.conversations import Ask, Repeat, Tell, tcp
from hivegate_trainer.traffic.messages import dhcp, resolve
from hivegate_trainer.traffic.probes import OPEN, REFUSED, SILENT, arp, between, probe_udp, send


def decoded(scene, snaplen=65535):
    return rdpcap(io.BytesIO(scene.pcap(snaplen)))


def one_exchange(seed=0, *, ipv6=False, port=7000):
    scene = Scene(seed, ipv6=ipv6)
    return scene, between(scene, 1.0, scene.lan.hosts(), scene.lan.remote(), port)


def test_addresses_that_end_in_zeros_survive():
    texts = ["10.0.0.0", "192.168.1.9", "2001:db8::"]
    addresses = parse_addresses(*texts)
    assert address_texts(addresses) == texts
    assert among(addresses, addresses[::2]).tolist() == [True, False, True]


@pytest.mark.parametrize("seed", range(4))
def test_a_connection_carries_its_script_with_consistent_numbers(seed):
    scene, ends = one_exchange(seed)
    text = bytes(range(256)) * 12
    tcp(scene, ends, [Ask(5000, lead=text), Repeat(2, Tell(3000, 0.5, b"hi"), Ask(10))])
    packets = decoded(scene)
    assert packets[0].time == pytest.approx(EPOCH_S + 1, abs=1e-4)
    flags = [str(packet[TCP].flags) for packet in packets]
    assert (flags[:3], flags[-3:]) == (["S", "SA", "A"], ["FA", "FA", "A"])
    streams, expected_seq = {True: b"", False: b""}, {}
    for segment in (packet[TCP] for packet in packets):
        asks, data = segment.dport == 7000, bytes(segment.payload)
        assert segment.seq == expected_seq.get(asks, segment.seq)
        if segment.flags.A:
            assert (expected_seq[not asks] - segment.ack) % 2**32 <= 5000
        expected_seq[asks] = (segment.seq + len(data) + (segment.flags.S or segment.flags.F)) % 2**32
        streams[asks] += data
    assert streams == {True: text.ljust(5020, b"\0"), False: b"hi".ljust(3000, b"\0") * 2}
    assert max(len(packet) for packet in packets) <= 1514


def test_an_unanswered_syn_is_repeated_with_the_same_number():
    scene, ends = one_exchange()
    tcp(scene, ends, [Ask(10)], outcome=SILENT, tries=3)
    packets = decoded(scene)
    assert [str(packet[TCP].flags) for packet in packets] == ["S"] * 3
    assert len({packet[TCP].seq for packet in packets}) == 1
    assert len({packet[IP].id for packet in packets}) == 3


@pytest.mark.parametrize(("ipv6", "quoted"), [(False, IPerror), (True, IPerror6)])
def test_a_refusal_quotes_the_datagram(ipv6, quoted):
    scene, ends = one_exchange(ipv6=ipv6)
    probe_udp(scene, ends, REFUSED, size=30)
    probe, error = decoded(scene)
    assert (error[quoted].src, error[quoted].dst) == (probe.payload.src, probe.payload.dst)
    assert (error[UDPerror].sport, error[UDPerror].dport) == (probe[UDP].sport, 7000)


@pytest.mark.parametrize("ipv6", [False, True])
def test_fragments_reassemble(ipv6):
    scene, ends = one_exchange(ipv6=ipv6)
    text = bytes(range(250)) * 8
    send(scene, ends, table.UDP, size=4000, lead=text)
    packets = decoded(scene)
    assert len(packets) == 3
    whole = defragment6([packet.payload for packet in packets]) if ipv6 else defragment(packets)[0][IP]
    assert bytes(whole.payload)[8:] == text.ljust(4000, b"\0")


def test_arp_and_dhcp_agree_on_a_mac():
    scene = Scene(0)
    host = scene.lan.hosts()
    arp(scene, between(scene, 0.0, scene.lan.router, host), OPEN)
    dhcp(scene, 5.0, host, ["hall-camera"])
    request, reply, lease, _ = decoded(scene)
    assert (request.dst, request[ARP].pdst) == ("ff:ff:ff:ff:ff:ff", address_texts(host)[0])
    assert (reply[ARP].op, reply[ARP].hwsrc, reply.dst) == (2, lease.src, request.src)
    assert lease.chaddr[:6].hex(":") == lease.src
    assert ("hostname", b"hall-camera") in lease[DHCP].options


@pytest.mark.parametrize("ipv6", [False, True])
def test_dns_answers_name_the_servers(ipv6):
    scene = Scene(0, ipv6=ipv6)
    servers = scene.lan.remote(3)
    resolve(scene, np.arange(3.0), scene.lan.hosts(), servers)
    assert [packet[DNS].an[0].rdata for packet in decoded(scene) if packet[DNS].qr] == address_texts(servers)


def test_snaplen_cuts_frames_and_keeps_their_lengths():
    scene, ends = one_exchange()
    tcp(scene, ends, [Ask(3000, lead=b"x" * 300)])
    for whole, cut in zip(decoded(scene), decoded(scene, 120), strict=True):
        assert (cut.original, cut.wirelen) == (whole.original[:120], len(whole))
    with pytest.raises(ValueError, match="at least 96"):
        scene.pcap(40)


def test_the_tap_misses_what_it_is_told_to():
    scene = Scene(0)
    probe_udp(scene, between(scene, np.arange(100.0), scene.lan.hosts(), scene.lan.remote(), 7000), OPEN)
    scene.tap = Tap(sees="replies", start_s=90)
    assert [packet[UDP].sport for packet in decoded(scene)] == [7000] * 10
    scene.tap = Tap(loss=0.5)
    assert 70 < len(decoded(scene)) < 130
    assert scene.pcap() == scene.pcap()


def test_an_empty_scene_is_an_empty_capture():
    assert len(decoded(Scene(0))) == 0
