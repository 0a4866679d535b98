"""The unit files. tests/system/service.sh runs them."""

import subprocess

import pytest

from hivegate.places import SERVICE_CACHE, SERVICE_CONFIG, SERVICE_STATE, SERVICE_USER
from hivegate.service import layout
from hivegate.service.source import shipped
from tools import need

SENSOR, LEARNER = (shipped(f"systemd/{path.name}") for path in layout.UNITS)


def lines(unit):
    return {line for line in unit.read_text().splitlines() if not line.startswith("#")}


@pytest.mark.parametrize(("unit", "most"), [(SENSOR, 20), (LEARNER, 10)], ids=["sensor", "learner"])
def test_exposure_is_low_and_every_line_is_understood(unit, most):
    need("systemd-analyze")
    command = ["systemd-analyze", "security", "--offline=true", f"--threshold={most}", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert str(unit) not in result.stderr


def test_they_agree_with_the_installer_on_places():
    for unit, half in ((SENSOR, "--no-learn"), (LEARNER, "--no-capture")):
        start = f"ExecStart={layout.PROGRAM} run {half} --config {SERVICE_CONFIG} --state {SERVICE_STATE}"
        assert {start, f"User={SERVICE_USER}"} <= lines(unit)
    assert f"Environment=NUMBA_CACHE_DIR={SERVICE_CACHE}" in lines(SENSOR)


def test_the_learner_follows_the_sensor_which_does_not_depend_on_it():
    assert [line for line in lines(SENSOR) if LEARNER.name in line] == [f"Wants={LEARNER.name}"]
    assert {f"PartOf={SENSOR.name}", "Restart=always", "StartLimitIntervalSec=0"} <= lines(LEARNER)
    assert not any(line.startswith("WatchdogSec") for line in lines(LEARNER))


def test_the_learner_is_confined_at_least_as_tightly():
    shared = ("NoNew", "Lock", "Private", "Protect", "Remove", "RestrictN", "RestrictR", "RestrictS", "SystemCall")
    assert {line for line in lines(SENSOR) if line.startswith(shared)} <= lines(LEARNER)
    assert {"CapabilityBoundingSet=", "PrivateNetwork=yes", "RestrictAddressFamilies=AF_UNIX"} <= lines(LEARNER)
    assert not any(line.startswith(("Ambient", "CacheDirectory")) for line in lines(LEARNER))
