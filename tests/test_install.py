"""The package as users get it. Its dependencies are borrowed from this environment, so nothing is downloaded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from craft import pcap, port_scan
from tools import json_lines, need

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_replays_a_capture_and_opens_no_socket(source, tmp_path):
    need("git", "strace")
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    if source == "wheel":
        run(*pip, "wheel", *offline, "-w", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        clone = shutil.copytree(
            ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".venv*", ".git", ".*_cache", "__pycache__")
        )
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m test"):
            run("git", *step.split(), cwd=clone)
        requirement = f"git+{clone.as_uri()}"
    site, home = tmp_path / "site", tmp_path / "home"
    home.mkdir()
    run(*pip, "install", *offline, "--target", site, requirement)
    (tmp_path / "scan.pcap").write_bytes(pcap(port_scan()))
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(site)}

    trace = ("strace", "-f", "--seccomp-bpf", "-e", "trace=%network,execve", "-o", "trace")
    result = run(*trace, site / "bin" / "hivegate", "replay", "scan.pcap", "--json", cwd=tmp_path, env=environment)

    assert [alert["hivegate"]["kind"] for alert in json_lines(result.stdout)] == ["scan"]
    assert result.stderr.startswith("Compiling the packet path")
    assert list(site.glob("hivegate/meter/__pycache__/*.nbi")), "the installed copy is the one that ran"
    calls = (tmp_path / "trace").read_text()
    assert "execve(" in calls
    assert "socket(" not in calls
    assert list(home.iterdir()) == []
