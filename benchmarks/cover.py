"""Slow attacks behind floods that turn the tables over. Needs GNU time.

python benchmarks/cover.py [SEED [NEW FLOWS A SECOND]]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import covers

SECONDS = 300
ALSO_IN_IPV6 = (None, covers.spoofed_syns, covers.forged_addresses_and_macs, covers.scan_of_the_internet)


def replayed(capture):
    """The alerts, and the peak of memory in MB."""
    command = ["time", "-f", "%M", sys.executable, "-m", "hivegate", "replay", "--json", capture]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()], int(done.stderr.split()[-1]) * 1024 / 1e6


def main(seed=2, rate_per_s=10_000):
    print("| Cover | Missed | Harmless devices blamed | Alerts | MB |\n|---|---|---:|---:|---:|")
    for ipv6, chosen in ((False, (None, *covers.COVERS)), (True, ALSO_IN_IPV6)):
        for cover in chosen:
            covered = covers.Covered(seed, SECONDS, ipv6=ipv6)
            if cover:
                covered.add(cover, rate_per_s)
            with tempfile.NamedTemporaryFile() as file:
                Path(file.name).write_bytes(covered.scene.pcap(covers.SNAP_BYTES))
                alerts, mb = replayed(file.name)
            found, false = covered.judge(alerts)
            title = (cover.__name__.replace("_", " ") if cover else "none") + ", IPv6" * ipv6
            missed = ", ".join(name for name in covered.attacks if name not in found) or "none"
            print(f"| {title} | {missed} | {len(false)} | {len(alerts):,} | {mb:.0f} |", flush=True)
            for summary in false:
                print(f"{title}: {summary}", file=sys.stderr)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
