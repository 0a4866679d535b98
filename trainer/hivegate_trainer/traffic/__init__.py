"""Seeded synthetic traffic: attacks, and the honest traffic that resembles them.

A `Scene` is a network and a table of packets. A behaviour, from `ATTACKS` or `LOOKALIKES`, adds packets to it through
`probes` (single packets) and `conversations` (scripted exchanges), drawing whatever the caller does not override.
`Scene.pcap` writes the table as a capture file, and `Scene.attacks` is the truth. Nothing here touches a network.

    scene = Scene(seed=1)
    LOOKALIKES["browsing"](scene)
    attack = ATTACKS["syn_flood"](scene, spoofed=True, rate_per_s=5000, seconds=2)
    capture = scene.pcap()
"""

from .addresses import Addresses, address_texts, among, parse_addresses
from .behaviour import Overrides
from .catalogue import ATTACKS, LOOKALIKES, training_scene
from .household import HOME_DEVICES, home
from .lookups import NAME_ATTACKS, NAME_LOOKALIKES, look_up
from .pcap import EPOCH_S
from .scene import Attack, Kind, Scene, Tap

__all__ = [
    "ATTACKS",
    "EPOCH_S",
    "HOME_DEVICES",
    "LOOKALIKES",
    "NAME_ATTACKS",
    "NAME_LOOKALIKES",
    "Addresses",
    "Attack",
    "Kind",
    "Overrides",
    "Scene",
    "Tap",
    "address_texts",
    "among",
    "home",
    "look_up",
    "parse_addresses",
    "training_scene",
]
