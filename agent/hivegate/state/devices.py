"""Stored devices, with the addresses that each has had."""

import ipaddress
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from hivegate.errors import InputError
from hivegate.identity import mac_address
from hivegate.state.database import Database


class Device(NamedTuple):
    mac: str
    name: str | None
    router: bool
    first_s: float
    last_s: float
    addresses: dict[str, float]
    """With the time when each was last used."""
    normal: str = "learning"
    habits: int = 0


def save(database: Database, devices: Iterable[Device], running_s: float, *, precision_s: float) -> None:
    """Call it in a transaction. To spare flash, no row is rewritten only to move a time by under `precision_s`."""
    for device in devices:
        database.sql.execute(
            """
            INSERT INTO devices VALUES (:mac, :name, NULL, :router, :first_s, :last_s, :running_s, :normal, :habits)
            ON CONFLICT DO UPDATE SET heard_name = coalesce(:name, heard_name), router = max(router, :router),
                first_s = min(first_s, :first_s), last_s = :last_s, kept_s = :running_s,
                normal = :normal, habits = :habits
            WHERE abs(:last_s - last_s) > :precision_s OR :router > router OR normal != :normal
                OR coalesce(:name, heard_name) IS NOT heard_name
            """,
            device._asdict() | {"running_s": running_s, "precision_s": precision_s},
        )
        database.sql.executemany(
            """
            INSERT INTO addresses VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET mac = ?2, last_s = ?3, kept_s = ?4
            WHERE abs(?3 - last_s) > ?5 OR mac != ?2
            """,
            [(address, device.mac, last_s, running_s, precision_s) for address, last_s in device.addresses.items()],
        )


def give_names(database: Database, names: Mapping[str, str]) -> None:
    """Make the configuration's names the given ones. Call it within a transaction."""
    stored = dict(database.sql.execute("SELECT mac, given_name FROM devices WHERE given_name IS NOT NULL").fetchall())
    changes = [(names.get(mac), mac) for mac in {*stored, *names} if stored.get(mac) != names.get(mac)]
    database.sql.executemany("UPDATE devices SET given_name = ? WHERE mac = ?", changes)


def names(database: Database, *, given: bool) -> dict[str, str]:
    column = "given_name" if given else "heard_name"
    return dict(database.sql.execute(f"SELECT mac, {column} FROM devices WHERE {column} IS NOT NULL").fetchall())


def stored(database: Database) -> list[Device]:
    """The most recently seen first, and so their addresses."""
    query = """
        SELECT mac, coalesce(given_name, heard_name), router, first_s, last_s, normal, habits
        FROM devices ORDER BY last_s DESC, mac
    """
    devices = {
        row[0]: Device(row[0], row[1], bool(row[2]), row[3], row[4], {}, *row[5:])
        for row in database.sql.execute(query)
    }
    for address, mac, last_s in database.sql.execute("SELECT address, mac, last_s FROM addresses ORDER BY last_s DESC"):
        if mac in devices:
            devices[mac].addresses[address] = last_s
    return list(devices.values())


def identify(database: Database, text: str) -> tuple[str | None, str | None]:
    """A device given by MAC, address or name. Returns its MAC if that is known, and the address if one was given."""
    text = text.strip()
    with suppress(InputError):
        return mac_address(text), None
    with suppress(ValueError):
        address = str(ipaddress.ip_address(text))
        row = database.sql.execute("SELECT mac FROM addresses WHERE address = ?", (address,)).fetchone()
        return row and row[0], address
    macs = [device.mac for device in stored(database) if device.name and device.name.casefold() == text.casefold()]
    if len(macs) > 1:
        raise InputError(f"{len(macs)} devices are called {text!r}; give the MAC of one: {', '.join(macs[:5])}")
    if not macs:
        raise InputError(f"no device is called {text!r}; `hivegate devices` lists them, or give a MAC or an address")
    return macs[0], None
