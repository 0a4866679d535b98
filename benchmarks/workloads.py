"""Large captures for the speed benchmark."""

import numpy as np

from hivegate.capture.files import CaptureFiles
from hivegate.capture.frames import ETHERNET
from hivegate.recipes.corpus import labelled_captures
from hivegate_trainer.traffic import ATTACKS, Scene
from scoring import data_folder

START_US = 1_200_000_000 * 10**6
# For each EtherType, where in the frame the two addresses have the bytes that a repeat changes.
_CHANGED_BYTES = {0x0800: (28, 32), 0x0806: (30, 40), 0x86DD: (34, 50)}


def _benign_frames():
    """All Ethernet frames of the benign captures, each capture starting at time 0, in time order."""
    frames = []
    for capture in labelled_captures(data_folder()):
        first_us = None
        for chunk in next(iter(CaptureFiles(capture.path))) if capture.kind == "benign" else ():
            for time_us, start, end, wire_length, link, _ in chunk.frames.tolist():
                first_us = first_us or time_us
                if link == ETHERNET and end - start >= 42:
                    frames.append((max(time_us - first_us, 0), wire_length, chunk.data[start:end].tobytes()))
    return sorted(frames, key=lambda frame: frame[0])


def write_benign(path, packets, rate_per_s=None):
    """The benign captures over and over under changing addresses: in their own time, or evenly at a given rate."""
    frames = _benign_frames()
    records = [np.array([0, 0, len(data), length], "<u4").tobytes() + data for _, length, data in frames]
    block = np.frombuffer(b"".join(records), np.uint8).copy()
    starts = np.cumsum([0, *map(len, records)])
    changed = np.array(
        [
            start + 16 + at
            for start, (_, _, data) in zip(starts.tolist(), frames, strict=False)
            for at in _CHANGED_BYTES.get(int.from_bytes(data[12:14]), ())
            if at < len(data)
        ]
    )
    original = block[changed]
    times_us = np.arange(len(frames)) * 10**6 // rate_per_s if rate_per_s else np.array([time for time, *_ in frames])
    with path.open("wb") as file:
        file.write(np.array([0xA1B2C3D4, 0x00040002, 0, 0, 262144, ETHERNET], "<u4").tobytes())
        for repeat, done in enumerate(range(0, packets, len(frames))):
            block[changed] = original ^ (repeat % 256)
            stamps = np.stack(np.divmod(START_US + repeat * (times_us[-1] + 1) + times_us, 10**6), axis=1).astype("<u4")
            block[starts[:-1, None] + np.arange(8)] = stamps.view(np.uint8)
            file.write(block[: starts[min(len(frames), packets - done)]])


def write_flood(path, packets):
    scene = Scene(1)
    ATTACKS["syn_flood"](scene, spoofed=True, count=packets, rate_per_s=100_000, answered=0)
    path.write_bytes(scene.pcap(96))
