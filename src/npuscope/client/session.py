"""The way to a hub: the login that is kept on disk, and HTTP with our own errors."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from npuscope.errors import InputError, NotFoundError, ToolError
from npuscope.files import read_limited, write_whole
from npuscope.home import data_folder
from npuscope.profile import Record

URL_VARIABLE = "NPUSCOPE_HUB_URL"
TOKEN_VARIABLE = "NPUSCOPE_HUB_TOKEN"

_TIMEOUT = httpx.Timeout(660, connect=10)  # a hub may take ten minutes over a file

_R = TypeVar("_R", bound=Record)


class TokenError(InputError):
    """The hub wants a token, or another one."""


class _Login(Record):
    url: str
    token: str | None


class _Problem(Record):
    detail: str


class HubSession:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parsed = httpx.URL(url if "://" in url else f"http://{url}")
        except (httpx.InvalidURL, ValueError):
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo:
            raise InputError("That is not a hub's address. Write it like http://lab:8000.")
        # The address of any of its pages will do.
        self.url = f"{parsed.scheme}://{parsed.netloc.decode()}"
        self._token = (token or "").strip() or None
        if self._token and not re.fullmatch(r"[!-~]+", self._token):
            raise InputError("That is not a token. Copy the whole line that 'npuscope token create' prints.")
        self._client = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
            timeout=_TIMEOUT,
            # A company's proxy cannot reach this machine's own hub.
            trust_env=parsed.host not in ("localhost", "127.0.0.1", "::1"),
        )

    @classmethod
    def remembered(cls) -> "HubSession":
        if url := os.environ.get(URL_VARIABLE):
            return cls(url, os.environ.get(TOKEN_VARIABLE))
        if not _login_path().exists():
            raise InputError(f"No hub is known. Run 'npuscope login URL' first, or set {URL_VARIABLE}.")
        try:
            login = _Login.model_validate_json(read_limited(_login_path(), 1 << 16, "a login"))
        except ValidationError:
            raise InputError(f"{_login_path()} is damaged. Run 'npuscope login URL' again.") from None
        return cls(login.url, os.environ.get(TOKEN_VARIABLE) or login.token)

    def remember(self) -> None:
        path = _login_path()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.parent.chmod(0o700)  # before the token is written, so that it is never open to others
            write_whole(path, _Login(url=self.url, token=self._token).model_dump_json().encode())
            path.chmod(0o600)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error

    def __enter__(self) -> "HubSession":
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def call(self, gives: type[_R], method: str, path: str, **request: Any) -> _R:
        try:
            return gives.model_validate_json(self.send(method, path, **request).content)
        except ValidationError:
            raise ToolError(
                f"{self.url} does not answer as a hub of this version does. Check the address, or upgrade."
            ) from None

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            response = self._client.request(method, path, **request)
        except (httpx.HTTPError, OverflowError) as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise ToolError(
                f"Cannot reach the hub at {self.url}: {cause}. Check that it is running."
            ) from error
        if response.is_success:
            return response
        if response.status_code == 401:
            problem = "refused the token" if self._token else "needs a token"
            raise TokenError(
                f"The hub at {self.url} {problem}.\n"
                f"Get one from 'npuscope token create' on its host, then run: npuscope login {self.url}"
            )
        try:
            detail = _Problem.model_validate_json(response.content).detail
        except ValidationError:
            raise ToolError(
                f"{self.url} answered {response.status_code} {response.reason_phrase}. Check the address."
            ) from None
        if response.status_code == 404:
            raise NotFoundError(detail)
        raise InputError(detail) if response.is_client_error else ToolError(detail)


def _login_path() -> Path:
    return data_folder() / "login" / "hub.json"
