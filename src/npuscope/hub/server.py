"""Runs a hub or a worker until it is told to stop."""

import gc
import logging
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from npuscope.errors import InputError
from npuscope.hub.settings import HubSettings, WorkerSettings
from npuscope.options import wording_for_hub
from npuscope.units import count_text

if TYPE_CHECKING:
    from npuscope.hub.jobs.worker import Worker

Announce = Callable[[str], None]

# A signal's handler that sets an event can deadlock with a wait for it on the same thread.
_SIGNAL_POLL_S = 0.05
_EXTRA = {"anyio", "dbos", "fastapi", "fastapi_offline", "python_multipart", "starlette", "uvicorn"}


def serve(settings: HubSettings, announce: Announce) -> None:
    with _hub_extra():
        import python_multipart  # noqa: F401 - FastAPI would miss it only later, in its own words
        import uvicorn

        from npuscope.hub.access import is_loopback
        from npuscope.hub.app import make_app
        from npuscope.hub.jobs.reaper import Reaper
        from npuscope.hub.jobs.worker import HEARTBEAT_S, Worker
        from npuscope.hub.state import HubState
        from npuscope.store import tokens
        from npuscope.store.database import open_database

    database = open_database(serving=True)
    needs_token = settings.require_token or not is_loopback(settings.host)
    if needs_token and not tokens.oldest_first(database):
        raise InputError(
            "A hub that others can reach needs a token. Make one with: npuscope token create NAME"
        )
    with _listen(settings.host, settings.port) as listener:
        port = listener.getsockname()[1]
        app = make_app(HubState(database, replace(settings, port=port), needs_token))
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=5
        )
        server = uvicorn.Server(config)
        # Off the main thread, Uvicorn leaves the signals to us.
        web = threading.Thread(target=server.run, args=([listener],), daemon=True)
        worker = Worker(database, settings.worker, in_hub=True)
        with _working(worker), wording_for_hub():
            try:
                worker.repeat(Reaper(database, settings.worker_timeout_s).round, HEARTBEAT_S)
                gc.freeze()  # or each large page would have the collector go through all the libraries
                web.start()
                access = "A token is needed to sign in." if needs_token else "Only this machine can reach it."
                announce(f"The hub is at {_url(settings.host, port)}\n{access} Ctrl-C stops it.")
                while web.is_alive() and not worker.stopped.is_set():
                    time.sleep(_SIGNAL_POLL_S)
            finally:
                server.should_exit = True
        web.join(10)


def work(settings: WorkerSettings, announce: Announce) -> None:
    with _hub_extra():
        from npuscope.hub.jobs.worker import Worker
        from npuscope.store.database import open_database

    database = open_database(serving=True)
    worker = Worker(database, settings, in_hub=False)
    with _working(worker):
        boards = count_text(len(worker.boards.offered()), "board")
        announce(f"The worker {worker.name} offers {boards} to the hub on {database}\nCtrl-C stops it.")
        while not worker.stopped.is_set():
            time.sleep(_SIGNAL_POLL_S)


@contextmanager
def _hub_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        raise InputError(
            f"The hub's libraries are not installed ({error.name} is missing).\n"
            'In a clone of npuscope, run: pip install ".[hub]"'
        ) from error


@contextmanager
def _working(worker: "Worker") -> Iterator[None]:
    """From before the worker runs any job, a signal stops it in good order. A second one has its usual effect."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    before = {
        number: signal.signal(number, lambda *_: worker.stopped.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    with ExitStack() as stack:
        try:
            worker.start()
            stack.callback(worker.stop)
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, ValueError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port}: {cause}. Give another --host or --port."
        ) from error
    # Asyncio does this only for sockets that it made. Without it each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, port: int) -> str:
    name = {"127.0.0.1": "localhost", "0.0.0.0": socket.gethostname(), "::": socket.gethostname()}.get(
        host, host
    )
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
