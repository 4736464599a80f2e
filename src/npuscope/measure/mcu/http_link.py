"""The model runner's HTTP routes, on a board or on NXP's serial bridge."""

import contextlib
import re
import secrets
from collections.abc import Iterator
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

import httpx

from npuscope.errors import InputError, ToolError
from npuscope.graph.model import Tensor
from npuscope.measure.address import Address
from npuscope.measure.locks import Watcher
from npuscope.measure.mcu.link import BOUNDARY_CHARS, REPLY_TIMEOUT_S
from npuscope.options import TIMEOUT

_CONNECT_TIMEOUT_S = 10
# A serial bridge passes the model on at about 11 kB/s.
_SLOWEST_BYTES_PER_S = 5000


class HttpLink:
    def __init__(self, client: httpx.Client, address: Address, name: str, watcher: Watcher) -> None:
        self._client, self._name, self._watcher = client, name, watcher
        self._base = f"http://{address.host}:{address.port}{address.path}/v1"
        self._bridged = bool(address.path)
        self.transcript: list[str] = []

    def greet(self) -> None:
        if "model_limits" not in self._request("GET", timeout_s=_CONNECT_TIMEOUT_S):
            raise ToolError(f"{self._name} answers, but not as NXP's model runner does. Check the address.")

    def upload(self, model: bytes, *, allow_flash_write: bool) -> str:
        self.greet()
        if self._bridged:  # this resets the board
            self._request("PUT", data={"block_count": "1"})
        timeout_s = REPLY_TIMEOUT_S + len(model) / _SLOWEST_BYTES_PER_S
        return self._request("PUT", timeout_s=timeout_s, **_form({"block_content": model}))

    def run(self, count: int, inputs: dict[Tensor, bytes], timeout_s: float) -> str:
        form = _form({tensor.name: content for tensor, content in inputs.items()}) if inputs else {}
        return self._request("POST", f"?run={count}", timeout_s=timeout_s, **form)

    def profile(self) -> str:
        return self._request("GET", "/model")

    def _request(
        self, method: str, route: str = "", *, timeout_s: float = REPLY_TIMEOUT_S, **body: Any
    ) -> str:
        timeout = httpx.Timeout(timeout_s, connect=_CONNECT_TIMEOUT_S)
        reply: Future[httpx.Response] = Future()

        def send() -> None:
            try:
                request = self._client.build_request(method, self._base + route, timeout=timeout, **body)
                request.read()  # so that a form leaves in one write, with no part's header split up
                reply.set_result(self._client.send(request))
            except Exception as error:
                reply.set_exception(error)

        # On a thread of its own, so that a long run can be cancelled.
        Thread(target=send, daemon=True).start()
        while not wait([reply], timeout=0.1).done:
            self._watcher.check()
        try:
            response = reply.result()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            raise ToolError(
                f"Cannot reach {self._name}: {error}. Check its power, network and address."
            ) from None
        except httpx.TimeoutException:
            raise ToolError(
                f"{self._name} gave no answer within {timeout_s:.0f} s. "
                f"Press its reset button. If the model is only slow, raise {TIMEOUT}."
            ) from None
        except httpx.HTTPError:
            raise ToolError(
                f"{self._name} closed the connection with no reply. Reset it, and run again."
            ) from None
        self.transcript.append(f"{method} /v1{route}\n{response.text}\n")
        if response.status_code != httpx.codes.OK:
            raise ToolError(
                f"{self._name} answered with HTTP status {response.status_code}. Check the address."
            )
        return response.text


def _form(parts: dict[str, bytes]) -> dict[str, Any]:
    """The board's parser undoes no escapes, and copies a part's name into 50 bytes and a file's into 20, unchecked."""
    for name in parts:
        if not re.fullmatch(r"[!-~]{1,49}", name) or re.search(r'["\\;=]', name):
            raise InputError(f"The firmware cannot take the name {name!r}. Leave out --input.")
    boundary = secrets.token_hex(BOUNDARY_CHARS)[:BOUNDARY_CHARS]
    return {
        "files": {name: ("data", content) for name, content in parts.items()},
        "headers": {"Content-Type": f"multipart/form-data; boundary={boundary}"},
    }


@contextlib.contextmanager
def open_http(address: Address, name: str, watcher: Watcher) -> Iterator[HttpLink]:
    # The board is on the local network, which no proxy reaches. It serves one request a connection, without TLS.
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(trust_env=False, verify=False, limits=limits) as client:
        yield HttpLink(client, address, name, watcher)
