"""A worker's name, which must be the same after a restart and no other live worker's."""

import hashlib
import json
import socket
import time

import psutil

from npuscope.errors import InputError
from npuscope.home import data_folder
from npuscope.store import farm
from npuscope.store.database import Database


def default_name(role: str) -> str:
    folder = str(data_folder().absolute()).encode(errors="replace")
    return f"{role}-{socket.gethostname()}-{hashlib.sha256(folder).hexdigest()[:4]}"


def take_name(database: Database, name: str) -> str:
    """Become the worker of this name. Returns what stands for this process in the database."""
    if not name.isprintable() or not 0 < len(name) <= 200:
        raise InputError(f"Cannot use {name!r} as a worker's name. Give up to 200 printable characters.")
    me = psutil.Process()
    process = json.dumps([socket.gethostname(), me.pid, me.create_time()])
    first = None
    while True:
        with database.write() as connection:
            now, holder = database.now(connection), farm.holder(connection, name)
            gone = not holder or (now - holder[1]).total_seconds() >= farm.OFFLINE_AFTER_S or _died(holder[0])
            if gone and farm.join(connection, name, process, now, replacing=holder[0] if holder else None):
                return process
        # Of a process on another host we know only whether its heartbeat goes on.
        if (first := first or holder) != holder:
            raise InputError(
                f"A worker called {name} is already running. Stop it, or give this one a --name."
            )
        time.sleep(0.25)


def _died(process: str) -> bool:
    host, pid, started = json.loads(process)
    if host != socket.gethostname():
        return False
    try:
        found = psutil.Process(pid)
        return bool(abs(found.create_time() - started) > 5 or found.status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
