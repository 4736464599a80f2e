import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest

from npuscope.api.tokens import create_token
from tests.support.hub import quiet_hub

PAGE = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def module_locked(tmp_path_factory):
    home = tmp_path_factory.mktemp("locked")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUSCOPE_HOME", str(home))
        patch.delenv("NPUSCOPE_DATABASE_URL", raising=False)
        token = create_token("first").token
    with quiet_hub(home, "--host", "0.0.0.0", token=token) as locked:
        locked.token = token
        yield locked


@pytest.fixture
def locked(module_locked, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_HOME", str(module_locked.home))
    return module_locked


@pytest.fixture
def stranger(locked):
    with httpx.Client(base_url=locked.url, timeout=300, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.invalid"},
        {"Host": "localhost.invalid"},
        {"Host": "rebound.invalid@localhost"},
        {"Host": "[bad"},
        {"Origin": "http://other.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
    ],
    ids=str,
)
def test_on_loopback_a_foreign_host_or_origin_is_refused(hub, headers):
    request = {"type": "simulated", "model_id": "sample:kws", "target": "imx95"}
    assert hub.api.post("/runs", json=request, headers=headers).status_code == 403
    assert hub.api.get(f"{hub.url}/history", headers=headers).status_code == 403
    assert hub.get("/runs")["total"] == 0


def test_on_loopback_its_own_names_and_links_from_elsewhere_need_no_login(hub):
    for headers in (
        {"Host": "localhost:9000", "Origin": "http://localhost:9000"},
        {"Host": "[::1]:8000"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
    ):
        response = hub.api.get(f"{hub.url}/history", headers=headers)
        assert response.status_code == 200
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


@pytest.mark.parametrize("flags", [["--host", "0.0.0.0"], ["--host", ""], ["--require-token"]])
def test_a_hub_that_others_can_reach_will_not_start_without_a_token(cli, flags):
    outcome = cli("serve", "--port", 0, *flags)
    assert (outcome.code, "npuscope token create" in outcome.err) == (2, True)


def test_a_port_in_use_is_named(hub, cli):
    outcome = cli("serve", "--port", port := urlsplit(hub.url).port)
    assert (outcome.code, f"port {port}" in outcome.err) == (2, True)


def test_every_route_but_sign_in_and_health_needs_a_token(locked, stranger):
    paths = locked.get(f"{locked.url}/openapi.json")["paths"]
    routes = [(method, re.sub(r"\{.*?\}", "x", path)) for path in paths for method in paths[path]]
    links = re.findall(r'(?:href|src)="(/[^"]*)"', locked.api.get(f"{locked.url}/").text)
    others = [
        *links,
        "/openapi.json",
        "/parts/history",
        "/static-offline-docs/favicon.png",
        "/health/../devices",
    ]
    assert len(routes) > 15
    assert "/devices" in links
    for method, path in routes + [("get", path) for path in others]:
        wanted = 200 if path == "/api/v1/health" else 401
        for headers in ({}, {"Authorization": "Bearer nps_wrong"}):
            assert stranger.request(method, path, headers=headers).status_code == wanted, path
    assert stranger.get("/health").status_code == stranger.get("/sign-in").status_code == 200


def test_a_browser_signs_in_and_returns_to_its_page_but_never_to_another_site(locked, stranger):
    assert (
        stranger.get("/history?page=2", headers=PAGE).headers["location"]
        == "/sign-in?next=/history%3Fpage%3D2"
    )
    assert stranger.post("/sign-in", data={"token": "wrong"}).status_code == 401
    for wanted, given in (("/devices", "/devices"), ("//other.invalid", "/"), ("/\\other.invalid", "/")):
        response = stranger.post("/sign-in", data={"token": f" {locked.token}\n", "next": wanted})
        assert response.headers["location"] == given
    assert "HttpOnly" in response.headers["set-cookie"]
    assert stranger.get("/api/v1/runs").status_code == 200
    assert (
        stranger.post("/api/v1/runs/x/cancel", headers={"Origin": "http://other.invalid"}).status_code == 403
    )
    stranger.post("/sign-out")
    assert stranger.get("/api/v1/runs").status_code == 401


def test_a_token_is_stored_hashed_and_revoked_at_once(locked, stranger, cli):
    token = cli("token", "create", "ci").out.strip()
    assert cli("token", "create", "ci").code == 2
    stranger.headers["Authorization"] = f"Bearer {token}"
    assert stranger.get("/api/v1/runs").status_code == 200
    with closing(sqlite3.connect(locked.home / "npuscope.db")) as connection:
        assert token not in "".join(connection.iterdump()) + cli("token", "list", "--json").out
    assert "ci" in cli("token", "list").out
    assert cli("token", "revoke", "ci").code == 0
    assert stranger.get("/api/v1/runs").status_code == 401
    assert cli("token", "revoke", "ci").code == 2


def test_login_keeps_only_a_token_that_works_and_hides_it(locked, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_HOME", str(tmp_path))
    outcome = cli("login", locked.url, "--token", "nps_wrong")
    assert (outcome.code, "refused the token" in outcome.err, list(tmp_path.iterdir())) == (2, True, [])
    command = [sys.executable, "-m", "npuscope", "login", f"{locked.url}/history"]
    subprocess.run(command, input=f"{locked.token}\n", text=True, check=True)
    assert (tmp_path / "login" / "hub.json").stat().st_mode & 0o077 == 0
    run_id = cli("estimate", "sample:kws", "-t", "imx95", "--json").json["id"]
    assert cli("publish", run_id).code == 0
    assert locked.run(run_id)["status"] == "succeeded"


def test_without_the_hub_extra_only_serve_and_worker_stop_and_they_say_how_to_get_it():
    code = """
import sys
for name in "dbos fastapi fastapi_offline psycopg python_multipart starlette uvicorn".split():
    sys.modules[name] = None
from npuscope.cli.app import run
commands = (["serve"], ["worker"], ["--help"], ["history"], ["token", "create"], ["publish", "--help"])
print([run(command) for command in commands])
"""
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert finished.stdout.splitlines()[-1] == "[2, 2, 0, 0, 0, 0]"
    assert finished.stderr.count('pip install ".[hub]"') == 2
