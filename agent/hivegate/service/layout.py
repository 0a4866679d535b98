"""What the installer puts where, beyond the places that every command knows."""

from pathlib import Path

from hivegate.places import SERVICE_CONFIG

HOME = Path("/opt/hivegate")
RELEASES = HOME / "releases"
"""A virtual environment each. There is more than one only during an upgrade."""
CURRENT = HOME / "current"
"""A link to the release that runs."""
PROGRAM = CURRENT / "bin" / "hivegate"
COMMAND = Path("/usr/local/bin/hivegate")
UNIT = Path("/etc/systemd/system/hivegate.service")
LEARNER_UNIT = UNIT.with_name("hivegate-learner.service")
"""Not enabled itself: the sensor's unit wants it."""
UNITS = (UNIT, LEARNER_UNIT)
PASSWORD = SERVICE_CONFIG.with_name("mqtt-password")
LOGS = Path("/var/log/hivegate")
LOCK = Path("/run/hivegate-install.lock")
