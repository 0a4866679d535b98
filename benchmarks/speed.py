"""Whole-process speed and memory beside nfstream, softflowd and nfpcapd, taking turns in one run.

Needs 4 GB in the temporary folder, and as much free memory so that the file stays in the page cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import write_benign, write_flood

ROUNDS = 5
NFSTREAM_SHARE = 10
"""nfstream reads a tenth of each workload, once; it would take minutes and gigabytes otherwise."""
HIVEGATE = [sys.executable, "-m", "hivegate"]
NFSTREAM = (
    "import sys, nfstream; sum(1 for _ in nfstream.NFStreamer(sys.argv[1], n_dissections=0, statistical_analysis=True))"
)
# A child's peak memory starts from its parent's, so it is measured by a small program in between.
MEASURE = ["time", "-f", "\\n%U %S %M"]


def measure(command):
    """Wall seconds, CPU seconds, peak MB of the largest process, and the output."""
    started = time.perf_counter()
    result = subprocess.run([*MEASURE, *command], capture_output=True, text=True, check=True)
    wall_s = time.perf_counter() - started
    user_s, system_s, peak_kib = map(float, result.stderr.splitlines()[-1].split())
    return wall_s, user_s + system_s, peak_kib * 1024 / 1e6, result.stdout


def compare(title, write, packets, folder):
    capture, sample = folder / "capture.pcap", folder / "sample.pcap"
    write(capture, packets)
    write(sample, packets // NFSTREAM_SHARE)
    os.sync()
    softflowd = ["softflowd", "-r", capture, "-n", "127.0.0.1:9995", "-v", "9", "-d", "-6", "-c", "none"]
    commands = {
        "hivegate replay": [*HIVEGATE, "replay", "--json", capture],
        "softflowd": softflowd,
        "softflowd, room for all flows": [*softflowd, "-m", "4000000"],
        "nfpcapd": ["nfpcapd", "-r", capture, "-w", folder, "-t", "100000000"],
    }
    runs = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            runs[name].append(measure(command))
    runs["nfstream"] = [measure([sys.executable, "-c", NFSTREAM, sample])]
    print(f"\n| {title} | Wall s | CPU s | Peak MB | Million packets/s | Hivegate is faster by |\n{'|---' * 6}|")
    ours = packets / statistics.median(run[0] for run in runs["hivegate replay"])
    for name, results in runs.items():
        wall_s, cpu_s, peak_mb = (statistics.median(run[at] for run in results) for at in range(3))
        rate = packets / (NFSTREAM_SHARE if name == "nfstream" else 1) / wall_s
        print(f"| {name} | {wall_s:.2f} | {cpu_s:.2f} | {peak_mb:.0f} | {rate / 1e6:.3g} | {ours / rate:.1f} |")
    print(f"\nAlerts: {len(runs['hivegate replay'][0][3].splitlines())}", flush=True)


def start_up(folder):
    small = folder / "small.pcap"
    write_flood(small, 1000)
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    print("| Start-up | Wall s |\n|---|---|")
    print(f"| First replay, compiling | {measure([*HIVEGATE, 'replay', small])[0]:.1f} |")
    for title, arguments in (("Replay of 1,000 packets", ["replay", small]), ("`--help`", ["--help"])):
        print(f"| {title} | {statistics.median(measure([*HIVEGATE, *arguments])[0] for _ in range(ROUNDS)):.2f} |")


def main():
    with tempfile.TemporaryDirectory() as name:
        start_up(Path(name))
        compare("20 million benign packets", write_benign, 20_000_000, Path(name))
        compare("Spoofed flood, 2 million packets", write_flood, 2_000_000, Path(name))


if __name__ == "__main__":
    main()
