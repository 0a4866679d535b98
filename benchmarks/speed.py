"""Whole-process speed and memory of `replay --state`, beside nfstream, softflowd and nfpcapd, taking turns in one run.

    python benchmarks/speed.py [start] [benign] [flood] [shapes] [ways]

Needs 4 GB in the temporary folder, and as much free memory so that the file stays in the page cache.
"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from io import BytesIO
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import crowded
import hivegate
import workloads
from hivegate_trainer.traffic import home

ROUNDS = 3
NFSTREAM_SHARE = 10
"""nfstream reads a tenth of each workload, once; it would take minutes and gigabytes otherwise."""
HIVEGATE = [sys.executable, "-m", "hivegate"]
NFSTREAM = (
    "import sys, nfstream; sum(1 for _ in nfstream.NFStreamer(sys.argv[1], n_dissections=0, statistical_analysis=True))"
)
# A child's peak memory starts from its parent's, so it is measured by a small program in between.
MEASURE = ["time", "-f", "\\n%U %S %M"]
SHAPES = {
    "Many short flows": workloads.write_short_flows,
    "A few huge flows": workloads.write_huge_flows,
    "IPv6": workloads.write_ipv6,
    "Only DNS": workloads.write_dns,
    "10,000 devices": workloads.write_devices,
}


def measure(command):
    """Wall seconds, CPU seconds, peak MB of the largest process, and the output."""
    started = time.perf_counter()
    result = subprocess.run([*MEASURE, *command], capture_output=True, text=True, check=True)
    wall_s = time.perf_counter() - started
    user_s, system_s, peak_kib = map(float, result.stderr.splitlines()[-1].split())
    return wall_s, user_s + system_s, peak_kib * 1024 / 1e6, result.stdout


def take_turns(commands, folder, prepare=lambda: None):
    """For each command, the medians of `measure`. Every run finds no `state` and its captures in the page cache."""
    os.sync()
    runs = {name: [] for name in commands}
    for _ in range(ROUNDS):
        prepare()
        for name, command in commands.items():
            shutil.rmtree(folder / "state", ignore_errors=True)
            subprocess.run(["cat", *folder.glob("capture.*")], stdout=subprocess.DEVNULL, check=True)
            runs[name].append(measure(command)[:3])
    return {name: [statistics.median(column) for column in zip(*each, strict=True)] for name, each in runs.items()}


def replay(capture, *options, state="state"):
    return [*HIVEGATE, "replay", "--json", capture, "--state", capture.parent / state, *options]


def meters(capture):
    return {
        "softflowd": ["softflowd", "-r", capture, "-n", "127.0.0.1:9995", "-v", "9", "-d", "-6", "-c", "none"],
        "nfpcapd": ["nfpcapd", "-r", capture, "-w", capture.parent, "-t", "100000000"],
    }


def nfstream(write, packets, folder):
    write(sample := folder / "sample.pcap", packets // NFSTREAM_SHARE)
    return measure([sys.executable, "-c", NFSTREAM, sample])[:3]


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n|---{'|---:' * (len(columns) - 1)}|")


def compare(title, write, packets, folder):
    write(capture := folder / "capture.pcap", packets)
    commands = {
        "`replay --state`": replay(capture),
        "`replay`": [*HIVEGATE, "replay", "--json", capture],
        **meters(capture),
        "softflowd, room for all flows": [*meters(capture)["softflowd"], "-m", "4000000"],
    }
    results = take_turns(commands, folder) | {"nfstream": nfstream(write, packets, folder)}
    heading(title, "Wall s", "CPU s", "Peak MB", "Million packets/s", "`replay --state` is faster by")
    ours = packets / results["`replay --state`"][0]
    for name, (wall_s, cpu_s, peak_mb) in results.items():
        rate = packets / (NFSTREAM_SHARE if name == "nfstream" else 1) / wall_s
        ratio = "" if "replay" in name else f"{ours / rate:.1f}"
        print(f"| {name} | {wall_s:.2f} | {cpu_s:.2f} | {peak_mb:.0f} | {rate / 1e6:.3g} | {ratio} |", flush=True)


def benign(folder):
    compare("20 million benign packets", workloads.write_benign, 20_000_000, folder)


def flood(folder):
    compare("Spoofed flood, 2 million packets", workloads.write_flood, 2_000_000, folder)


def shapes(folder, packets=10_000_000):
    heading("10 million packets", "Wall s", "Peak MB", "Times the faster C meter", "Times nfstream")
    for title, write in SHAPES.items():
        write(capture := folder / "capture.pcap", packets)
        results = take_turns({"ours": replay(capture), **meters(capture)}, folder)
        wall_s, _, peak_mb = results.pop("ours")
        meter_s = min(each[0] for each in results.values())
        nfstream_s = NFSTREAM_SHARE * nfstream(write, packets, folder)[0]
        print(
            f"| {title} | {wall_s:.2f} | {peak_mb:.0f} | {meter_s / wall_s:.1f} | {nfstream_s / wall_s:.0f} |",
            flush=True,
        )


def ways(folder):
    workloads.write_benign(capture := folder / "capture.pcap", 2_000_000)
    subprocess.run(["editcap", "-F", "pcapng", capture, folder / "capture.pcapng"], check=True)
    subprocess.run(["gzip", "-1", "--keep", capture], check=True)
    measure(replay(capture, state="filled"))
    examples = list(hivegate.replay(BytesIO(home().pcap())))
    crowded.fill_gateway(
        folder / "filled", examples, alert_count=50_000, device_count=10_000, answer_count=2000, days=9
    )
    api = [sys.executable, "-c"]
    commands = {
        "`replay --state`": replay(capture),
        "The same from pcapng": replay(folder / "capture.pcapng"),
        "From gzip": replay(folder / "capture.pcap.gz"),
        "From a pipe": ["sh", "-c", f"cat {capture} | {shlex.join(HIVEGATE)} replay - --json --state {folder}/state"],
        "With `--runtime tflite`": replay(capture, "--runtime", "tflite"),
        "Into a full database, with 10,000 devices and 1,990 rules": replay(capture, state="full"),
        "`hivegate.replay`": [*api, "import hivegate, sys; list(hivegate.replay(sys.argv[1]))", capture],
        "`flows` to CSV": [*HIVEGATE, "flows", capture, "-o", folder / "flows.csv"],
        "`flows` to Parquet": [*HIVEGATE, "flows", capture, "-o", folder / "flows.parquet"],
        "`flows --view features`": [*HIVEGATE, "flows", capture, "--view", "features", "-o", folder / "flows.csv"],
        "`hivegate.flows`": [*api, "import hivegate, sys; hivegate.flows(sys.argv[1])", capture],
    }
    heading("2 million benign packets", "Wall s", "Peak MB")
    refill = lambda: shutil.copytree(folder / "filled", folder / "full", dirs_exist_ok=True)  # noqa: E731
    for name, (wall_s, _, peak_mb) in take_turns(commands, folder, refill).items():
        print(f"| {name} | {wall_s:.2f} | {peak_mb:.0f} |")


def start(folder):
    workloads.write_flood(small := folder / "capture.pcap", 1000)
    heading("Start-up", "Wall s")
    print(f"| First replay, compiling | {measure(['env', f'NUMBA_CACHE_DIR={folder}', *replay(small)])[0]:.1f} |")
    commands = {"Replay of 1,000 packets": replay(small), "`--help`": [*HIVEGATE, "--help"]}
    for name, (wall_s, *_) in take_turns(commands, folder).items():
        print(f"| {name} | {wall_s:.2f} |")


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    parts = {part.__name__: part for part in (start, benign, flood, shapes, ways)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
