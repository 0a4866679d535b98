"""How much one flagged row counts towards an incident.

The network judges a flow by its shape, and some harmless traffic has an attack's shape for a while. So the easier a
row is to explain innocently, the less it weighs, and the longer such traffic must go on before it alerts.
"""

from hivegate.compiled import Record, inner
from hivegate.decode.packets import ARP, TCP, UDP
from hivegate.meter import ports

MANY_REFLECTORS = 12
_BUSY_PACKETS, _BURST_PACKETS = 50, 1000


@inner
def scan(row: Record, new_host: bool, new_port: bool) -> float:
    if row.protocol == ARP:
        return 0.3  # Routers and monitors ask for the dozens of hosts that they know; a sweep asks for hundreds.
    if row.odd_flags:
        return 2.0  # Only probes are sent with these.
    if new_port:
        return 1.0
    if not new_host:  # Retries and health checks do this as well as version scans.
        return 0.1 if row.banner else 0.5
    if not row.dst.inside and row.port_class == ports.PLAIN:
        return 0.1  # Peer-to-peer programs work through lists of peers that have gone.
    if not row.dst.inside and row.port_class == ports.WEB_OR_MQTT:
        return 0.25  # Every cloud host fails at once when the internet is down.
    return 1.0


@inner
def flood(row: Record, new_flow: bool, sources: int) -> float:
    if row.reply and sources < MANY_REFLECTORS:
        return 0.0  # Replies from a few hosts are what a victim sends.
    if row.packets >= _BURST_PACKETS and not (row.answered and row.protocol in (TCP, UDP)):
        return 50.0
    return 25.0 if row.packets >= _BUSY_PACKETS else 1.0 * new_flow


@inner
def bruteforce(row: Record, new_flow: bool) -> float:
    if row.denials or row.banner or row.port_class == ports.LOGIN:
        return float(max(1.0 * new_flow, row.denials / 2))
    return 0.05 * new_flow  # With no sign of a login, it may be an app that calls a device over and over.
