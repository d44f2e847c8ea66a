"""The stated limits on what a request may hold."""

import contextlib
import http.client
import re
import socket
from urllib.parse import urlsplit

import pytest

from iofleet.server.http_parser import MAX_HEAD_BYTES
from tests.agent.test_document import BOMB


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


def answer_after_sending(server, method, path, size, declared, token):
    """As urllib does it: all is sent before anything is read, on a connection for one use."""
    multipart = path.endswith("/imports")
    start = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n'
    chunks = [start, *[b" " * 2**20] * (size >> 20)]
    headers = {
        "Connection": "close",
        "Content-Type": "multipart/form-data; boundary=x" if multipart else "application/json",
        "Authorization": f"Bearer {token}",
    }
    if declared:
        headers["Content-Length"] = str(sum(map(len, chunks)))
    with connected(server) as connection:
        connection.request(method, path, iter(chunks), headers)
        answer = connection.getresponse()
        return answer.status, answer.getheader("Content-Type")


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "chunked"])
def test_a_client_that_sends_all_of_too_much_still_gets_its_answer(server, declared):
    routes = [("POST", "/login")] + [
        (method.upper(), re.sub(r"{\w+}", "1", path))
        for path, methods in server.get("openapi.json")["paths"].items()
        for method, operation in methods.items()
        if "requestBody" in operation and not path.endswith("/imports")
    ]
    assert len(routes) > 8
    agent, size = server.token("agent"), 28 * 2**20
    for method, path in routes:
        token = agent if "/agent/" in path else server.admin_token
        answer = answer_after_sending(server, method, path, size, declared, token)
        assert answer == (413, "application/problem+json"), path
    assert answer_after_sending(server, "POST", "/api/v1/campaigns", size, declared, "x")[0] == 401


@pytest.mark.parametrize("declared", [True, pytest.param(False, marks=pytest.mark.long)])
def test_an_import_has_a_limit_of_its_own(server, declared):
    request = ("POST", "/api/v1/imports", 270 * 2**20, declared, server.admin_token)
    assert answer_after_sending(server, *request) == (413, "application/problem+json")


def test_a_client_that_hangs_up_in_mid_body_leaves_no_traceback(template, tmp_path):
    with contextlib.closing(template.serve(tmp_path)) as server:
        headers = {"Authorization": f"Bearer {server.admin_token}", "Content-Length": "100"}
        with connected(server) as connection:
            connection.request("POST", "/api/v1/campaigns", b"tests:", headers)
        server.get("hosts")
    assert "Traceback" not in server.command.stderr


def test_aliases_that_multiply_are_refused(server):
    answer = server.api.post("campaigns", content=BOMB, headers={"Content-Type": "text/yaml"})
    assert answer.status_code == 422
    assert "200,000 values" in answer.json()["detail"]


def test_headers_without_an_end_are_cut_off(server):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: " + b"x" * MAX_HEAD_BYTES)
        assert client.recv(100).startswith(b"HTTP/1.1 400")
