"""Running the command, and the real programs that some tests need."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

HIVEGATE = [sys.executable, "-m", "hivegate"]


def need(*programs, root=False):
    """Skip without them; under CI=true, fail."""
    missing = [program for program in programs if not shutil.which(program)] + ["root"] * (root and os.geteuid() != 0)
    if missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {', '.join(missing)}")


def hivegate(*arguments, stdin=None, **options):
    result = subprocess.run([*HIVEGATE, *map(str, arguments)], input=stdin, capture_output=True, timeout=120, **options)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def wait_for(condition, seconds=30):
    """The condition's first true value. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value
