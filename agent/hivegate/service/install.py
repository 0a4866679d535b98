"""`hivegate install`: check everything, build beside what runs, then switch. A failure undoes every step."""

import logging
import os
import pwd
from collections.abc import Sequence
from pathlib import Path

from hivegate.errors import InputError
from hivegate.outlets.mqtt import check_broker
from hivegate.places import SERVICE_CONFIG, SERVICE_STATE, SERVICE_USER
from hivegate.service import layout, machine, release, source, unit
from hivegate.service.changes import Changes, remove
from hivegate.service.presence import Presence
from hivegate.service.programs import run
from hivegate.service.settings import Settings, plan

_log = logging.getLogger(__name__)


def install(interfaces: Sequence[str], *, broker: str | None, gateway: str | None, password_file: Path | None) -> None:
    with machine.administering("install"):
        python = machine.service_python()
        account = machine.service_account()
        _check_own_files()
        settings = plan(SERVICE_CONFIG, interfaces, broker, gateway, password_file)
        if settings.login:
            check_broker(settings.login, settings.gateway)
        former = Presence.of_service() if settings.login else None
        tflite = settings.before.runtime == "tflite"

        with Changes() as changes:
            account = account or _add_account(changes)
            if release.is_running_one(tflite=tflite):
                new, outdated = layout.CURRENT.resolve(), []
            else:
                new = release.build(python, changes, tflite=tflite)
                outdated = release.compile_as(account, new, changes)
            _switch(new, settings, account, changes)
            changes.keep()

        # Under the same name, another address may well be the same broker, where the topics are now in use.
        if former and (login := settings.login) and former.gateway != settings.gateway:
            (former._replace(broker=login) if former.broker[:3] == login[:3] else former).end()
        remove(*outdated, *(path for path in layout.RELEASES.iterdir() if not path.samefile(new)))
    if unit.learner_is_failing():
        _log.warning("The learner does not start, but capture runs; see journalctl -u %s", layout.LEARNER_UNIT.stem)
    _log.info(
        "Hivegate is watching %s as %s. Next: sudo hivegate doctor", ", ".join(settings.interfaces), settings.gateway
    )


def _check_own_files() -> None:
    if os.path.lexists(layout.COMMAND) and not machine.command_is_ours():
        raise InputError(
            f"{layout.COMMAND} is some other installation's; remove it, and install from a clone or a venv"
        )
    if layout.HOME.exists() and not layout.RELEASES.is_dir() and any(layout.HOME.iterdir()):
        raise InputError(f"{layout.HOME} holds other files, and the service needs that folder; move them elsewhere")
    if layout.UNIT.is_symlink():
        raise InputError(f"{layout.UNIT} is masked or linked; remove that link")


def _add_account(changes: Changes) -> pwd.struct_passwd:
    line = f'u {SERVICE_USER} - "Hivegate intrusion detection" {SERVICE_STATE}'
    run("systemd-sysusers", "--inline", line, doing="adding the service's user")
    changes.on_failure(machine.delete_account)
    return pwd.getpwnam(SERVICE_USER)


def _switch(new: Path, settings: Settings, account: pwd.struct_passwd, changes: Changes) -> None:
    os.sync()  # After a power cut, the link must not lead to half a release.
    changes.on_failure(_resume if unit.is_wanted() else lambda: unit.systemctl("daemon-reload"))
    changes.claim(SERVICE_STATE)
    changes.claim(layout.LOGS)
    if settings.password:
        changes.write(layout.PASSWORD, settings.password + "\n", secret_of_group=account.pw_gid)
    changes.write(SERVICE_CONFIG, settings.text)
    changes.link(layout.CURRENT, new)
    changes.link(layout.COMMAND, layout.PROGRAM)
    for path in layout.UNITS:
        if not path.is_symlink():  # A learner that was masked stays so.
            changes.write(path, source.shipped(f"systemd/{path.name}").read_text())
    changes.on_failure(unit.stop)
    _log.info("Starting the service")
    unit.restart()
    unit.systemctl("enable", layout.UNIT.name)


def _resume() -> None:
    unit.restart()
    _log.warning("The former version is running again, with its settings")
