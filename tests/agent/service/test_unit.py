"""The unit file. tests/system/service.sh runs it."""

import subprocess

from hivegate.places import SERVICE_CACHE, SERVICE_CONFIG, SERVICE_STATE, SERVICE_USER
from hivegate.service import layout
from hivegate.service.source import shipped
from tools import need

UNIT = shipped("systemd/hivegate.service")


def test_exposure_is_two_or_less_and_every_line_is_understood():
    need("systemd-analyze")
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert str(UNIT) not in result.stderr


def test_it_agrees_with_the_installer_on_places():
    assert {
        f"ExecStart={layout.PROGRAM} run --config {SERVICE_CONFIG} --state {SERVICE_STATE}",
        f"Environment=NUMBA_CACHE_DIR={SERVICE_CACHE}",
        f"User={SERVICE_USER}",
    } <= set(UNIT.read_text().splitlines())
