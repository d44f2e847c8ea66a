"""The stated limits on what a request may hold."""

import contextlib
import http.client

import pytest

from tests.support.product import Server
from tests.unit.test_document import BOMB


def connected(server):
    address = server.url.removeprefix("http://")
    return contextlib.closing(http.client.HTTPConnection(address, timeout=60))


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "chunked"])
@pytest.mark.parametrize(
    ("path", "role", "limit", "words"),
    [
        ("/api/v1/campaigns", "operator", 16 * 2**20, "16 MiB"),
        ("/api/v1/agent/report", "agent", 16 * 2**20, "16 MiB"),
        ("/login", None, 16 * 2**10, "16 KiB"),
    ],
)
def test_a_body_is_refused_without_waiting_for_its_end(server, path, role, limit, words, declared):
    with connected(server) as connection:
        connection.putrequest("POST", path)
        connection.putheader("Content-Type", "application/json")
        if role:
            connection.putheader("Authorization", f"Bearer {server.token(role)}")
        if declared:
            connection.putheader("Content-Length", str(limit + 1))
            connection.endheaders()
        else:
            connection.putheader("Transfer-Encoding", "chunked")
            connection.endheaders(b"%x\r\n%s\r\n" % (limit + 1, b" " * (limit + 1)))
        answer = connection.getresponse()
        assert answer.status == 413
        assert f"over the limit of {words}" in answer.read().decode()


def test_a_client_that_hangs_up_in_mid_body_leaves_no_traceback(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server:
        headers = {"Authorization": f"Bearer {server.admin_token}", "Content-Length": "100"}
        with connected(server) as connection:
            connection.request("POST", "/api/v1/campaigns", b"tests:", headers)
        server.get("hosts")
    assert "Traceback" not in server.command.stderr


def test_aliases_that_multiply_are_refused(server):
    answer = server.api.post("campaigns", content=BOMB, headers={"Content-Type": "text/yaml"})
    assert answer.status_code == 422
    assert "200,000 values" in answer.json()["detail"]
