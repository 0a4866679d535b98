"""The state folder: its database, the database's schema, and the lock that a sensor holds."""

import fcntl
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from hivegate.errors import InputError

FILE = "state.db"
_BUSY_TIMEOUT_S = 5
_RESERVE_BYTES = 100_000
_Database = TypeVar("_Database", bound="Database")

MIGRATIONS = (
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE requests (number INTEGER PRIMARY KEY AUTOINCREMENT, what TEXT NOT NULL);
    CREATE TABLE alerts (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kept_s REAL NOT NULL, time_s REAL NOT NULL,
        kind TEXT NOT NULL, status TEXT NOT NULL, severity INTEGER NOT NULL, src_ip TEXT NOT NULL,
        dest_ip TEXT NOT NULL, mac TEXT, record TEXT NOT NULL
    );
    CREATE TABLE outbox (number INTEGER PRIMARY KEY);
    CREATE TABLE devices (
        mac TEXT PRIMARY KEY, heard_name TEXT, given_name TEXT, router INTEGER NOT NULL, first_s REAL NOT NULL,
        last_s REAL NOT NULL, kept_s REAL NOT NULL, normal TEXT NOT NULL, habits INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE addresses (
        address TEXT PRIMARY KEY, mac TEXT NOT NULL, last_s REAL NOT NULL, kept_s REAL NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE rules (
        number INTEGER PRIMARY KEY AUTOINCREMENT, mac TEXT, network TEXT, peer TEXT, domain TEXT, kind TEXT,
        expires_s REAL, note TEXT, made_s REAL NOT NULL
    );
    CREATE TABLE habits (number INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE recent (
        number INTEGER PRIMARY KEY AUTOINCREMENT, network TEXT NOT NULL, first_s REAL NOT NULL, last_s REAL NOT NULL,
        kept_s REAL NOT NULL, data BLOB NOT NULL
    );
    CREATE TABLE held (number INTEGER PRIMARY KEY AUTOINCREMENT, incident TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
    CREATE TABLE labels (
        number INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL, kind TEXT NOT NULL, confidence REAL NOT NULL,
        made_s REAL NOT NULL, usable_s REAL NOT NULL, subject TEXT NOT NULL, device TEXT, rule INTEGER,
        network TEXT NOT NULL, rows INTEGER NOT NULL, data BLOB
    );
    CREATE TABLE models (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, network TEXT NOT NULL, origin TEXT NOT NULL,
        made_s REAL NOT NULL, running INTEGER NOT NULL, figures TEXT NOT NULL
    );
    """,
    # It only adds, so that a sensor of the first release can go on writing until it is restarted.
    """
    CREATE INDEX alerts_by_incident ON alerts (json_extract(record, '$.hivegate.incident'));
    CREATE INDEX labels_by_subject ON labels (subject);
    CREATE INDEX rules_by_note ON rules (note);
    CREATE TABLE incidents (
        latest INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, told_s REAL NOT NULL, kind TEXT NOT NULL,
        status TEXT NOT NULL, severity INTEGER NOT NULL, src_ip TEXT NOT NULL, dest_ip TEXT NOT NULL, mac TEXT
    );
    CREATE INDEX incidents_by_time ON incidents (told_s);
    INSERT INTO incidents
        SELECT number, incident, coalesce(told_s, time_s), kind, status, severity, src_ip, dest_ip, mac
        FROM alerts JOIN (
            SELECT max(number) AS number, json_extract(record, '$.hivegate.incident') AS incident,
                max(time_s) FILTER (WHERE status != 'closed') AS told_s
            FROM alerts GROUP BY incident
        ) USING (number);
    CREATE TRIGGER alert_added AFTER INSERT ON alerts BEGIN
        INSERT INTO incidents VALUES (
            new.number, json_extract(new.record, '$.hivegate.incident'), new.time_s, new.kind, new.status, new.severity,
            new.src_ip, new.dest_ip, new.mac
        ) ON CONFLICT (id) DO UPDATE SET latest = new.number, told_s = iif(new.status = 'closed', told_s, new.time_s),
            kind = new.kind, status = new.status, severity = new.severity, src_ip = new.src_ip, dest_ip = new.dest_ip,
            mac = new.mac;
    END;
    CREATE TRIGGER alert_dropped AFTER DELETE ON alerts BEGIN
        DELETE FROM incidents WHERE latest = old.number;
    END;
    CREATE TABLE typed_names (mac TEXT PRIMARY KEY, name TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE minutes (
        start_s INTEGER PRIMARY KEY, flows INTEGER NOT NULL, bytes INTEGER NOT NULL, kept_s REAL NOT NULL
    );
    CREATE TABLE hours (
        start_s INTEGER, mac TEXT, flows INTEGER NOT NULL, sent INTEGER NOT NULL, received INTEGER NOT NULL,
        lookups INTEGER NOT NULL, failed_lookups INTEGER NOT NULL, kept_s REAL NOT NULL, PRIMARY KEY (start_s, mac)
    ) WITHOUT ROWID;
    CREATE TABLE contacts (
        mac TEXT, peer TEXT, protocol INTEGER, port INTEGER, address TEXT NOT NULL, samples INTEGER NOT NULL,
        first_s REAL NOT NULL, last_s REAL NOT NULL, kept_s REAL NOT NULL, PRIMARY KEY (mac, peer, protocol, port)
    ) WITHOUT ROWID;
    CREATE TABLE blocks (
        number INTEGER PRIMARY KEY AUTOINCREMENT, address TEXT NOT NULL, made_s REAL NOT NULL, until_s REAL,
        standing TEXT NOT NULL, reason TEXT, incident TEXT, automatic INTEGER NOT NULL, dry_run INTEGER NOT NULL
    );
    """,
)
"""Script N takes the schema from version N to N + 1. A released script never changes.

`kept_s` is the gateway's running time, by which rows expire, so that a wrong clock deletes nothing. Other times are
Unix seconds. The outbox holds the numbers of the alerts that the broker has not confirmed. An incident's
`latest` is the number of its last alert, and `told_s` the time of the last one that notified.
"""


class Database:
    """One connection. Use it from one thread at a time."""

    migrations: tuple[str, ...] = MIGRATIONS
    application_id = 0x48495645
    when_missing = "holds no state yet; start `hivegate run`, or name its folder with --state"

    def __init__(self, folder: Path, *, create: bool) -> None:
        self.folder = folder
        self._lock: int | None = None
        try:
            if create:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (folder / FILE).exists():
                if not create:
                    raise InputError(f"{folder} {self.when_missing}")
                os.close(os.open(folder / FILE, os.O_CREAT | os.O_WRONLY, 0o600))
            if create:
                _keep_reserve(folder)
            self.sql = sqlite3.connect(folder / FILE, _BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
            self.sql.row_factory = sqlite3.Row
            with ExitStack() as on_failure:
                on_failure.callback(self.sql.close)
                self._prepare()
                on_failure.pop_all()
        except OSError as error:
            remedy = "run this with sudo" if isinstance(error, PermissionError) else "check the path and the disk"
            raise InputError(f"the state in {folder} cannot be opened: {error.strerror}; {remedy}") from None
        except sqlite3.Error as error:
            raise self.explain(error) from None

    def explain(self, error: sqlite3.Error) -> InputError:
        damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        remedy = f"restore {FILE} from a backup, or move it away" if damaged else "check free space and permissions"
        return InputError(f"the state in {self.folder} cannot be used: {error}; {remedy}")

    def _prepare(self) -> None:
        foreign = "SELECT count(*) FROM sqlite_master, pragma_application_id WHERE application_id != ?"
        if self.value(foreign, self.application_id):
            raise InputError(f"{self.folder / FILE} belongs to another program; choose another folder for the state")
        if self.value("PRAGMA user_version") > len(self.migrations):
            raise InputError(f"the state in {self.folder} was written by a newer Hivegate; upgrade this one")
        if self.value("PRAGMA user_version") == 0:
            self.sql.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self.sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 200;"
            "PRAGMA journal_size_limit = 1000000; PRAGMA cache_size = -500; PRAGMA temp_store = MEMORY;"
        )
        if self.value("PRAGMA user_version") < len(self.migrations):
            with self.writing():
                for script in self.migrations[int(self.value("PRAGMA user_version")) :]:
                    for statement in _statements(script):
                        self.sql.execute(statement)
                self.sql.execute(f"PRAGMA user_version = {len(self.migrations)}")
                self.sql.execute(f"PRAGMA application_id = {self.application_id}")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, on disk when it ends. Within another, it is part of that."""
        if self.sql.in_transaction:
            yield
            return
        self.sql.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.sql.execute("COMMIT")
        finally:
            if self.sql.in_transaction:
                self.sql.execute("ROLLBACK")

    def value(self, query: str, *parameters: object) -> float:
        """The one number that a query gives, or 0."""
        row = self.sql.execute(query, parameters).fetchone()
        return (row and row[0]) or 0

    def fact(self, name: str) -> str | None:
        row = self.sql.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row and str(row[0])

    def set_fact(self, name: str, value: str) -> None:
        self.sql.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))

    def lock(self) -> None:
        """Become the one sensor of this state, until `close` or the end of the process."""
        self._lock = claim(self.folder)
        if self._lock is None:
            raise InputError(
                f"the state in {self.folder} is in use by a running sensor; stop it, or give another --state"
            )

    @contextmanager
    def changing_models(self) -> Iterator[None]:
        """Wait until no other process is learning, importing or rolling back."""
        (self.folder / "models").mkdir(exist_ok=True)
        descriptor = os.open(self.folder / "models", os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    @property
    def in_use(self) -> bool:
        return is_in_use(self.folder)

    def close(self) -> None:
        self.sql.close()
        if self._lock is not None:
            os.close(self._lock)


def _statements(script: str) -> Iterator[str]:
    """One by one, since `executescript` would end the transaction. A trigger has semicolons inside."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _try_lock(folder: Path, kind: int) -> int | None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def claim(folder: Path) -> int | None:
    """The descriptor that holds the folder's lock, or None if another process does."""
    for _ in range(10):  # `is_in_use` holds the lock for an instant.
        if (descriptor := _try_lock(folder, fcntl.LOCK_EX)) is not None:
            return descriptor
        time.sleep(0.02)
    return None


def is_in_use(folder: Path) -> bool:
    """Whether a process has claimed the folder, as a sensor does with its state."""
    if (descriptor := _try_lock(folder, fcntl.LOCK_SH)) is not None:
        os.close(descriptor)
    return descriptor is None


def _keep_reserve(folder: Path) -> None:
    """SQLite needs a little room even to read. On a full disk a spare file gives it, so that a sensor still starts."""
    reserve = folder / "reserve"
    if shutil.disk_usage(folder).free < 4 * _RESERVE_BYTES:
        reserve.unlink(missing_ok=True)
    elif not reserve.exists():
        reserve.write_bytes(os.urandom(_RESERVE_BYTES))


def opened(folder: Path, *, create: bool = False) -> AbstractContextManager[Database]:
    return in_command(Database(folder, create=create))


@contextmanager
def in_command(database: _Database) -> Iterator[_Database]:
    """Close it afterwards, and turn its faults into an InputError."""
    try:
        yield database
    except sqlite3.Error as error:
        raise database.explain(error) from None
    finally:
        database.close()
