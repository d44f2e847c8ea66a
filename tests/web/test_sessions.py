"""Logins, sessions, CSRF and headers, and what the pages say to each role."""

import re

import httpx
import pytest

from iofleet.specs.parser import Overrides, parse_spec
from iofleet.web.login import MOST_FAILURES, local_path
from iofleet.web.rerun import repeatable


@pytest.fixture
def web(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=90) as client:
        yield client


def log_in(web, token):
    web.post("/login", json={"token": token}).raise_for_status()
    return {"X-CSRF-Token": re.search(r'csrf-token" content="(\w+)', web.get("/fleet").text)[1]}


def test_strangers_get_only_the_login_page_and_static_files(web):
    assert web.get("/history?page=2").headers["location"] == "/login?next=%2Fhistory%3Fpage%3D2"
    assert web.post("/new/draft", json={"text": ""}).status_code == 401
    assert web.get("/static/app.css").status_code == 200
    assert "script-src 'self';" in web.get("/login").headers["content-security-policy"]


@pytest.mark.parametrize("wanted", ["//a.invalid", "/\\a.invalid", "/\t/a.invalid", "https:a", ""])
def test_a_login_never_leads_to_another_host(wanted):
    assert local_path(wanted) == "/"


def test_a_session_needs_its_csrf_token_and_ends_at_logout(server, web):
    csrf = log_in(web, server.admin_token)
    cookie = {"Cookie": f"iofleet_session={web.cookies['iofleet_session']}"}
    assert web.post("/api/v1/tokens", json={"role": "viewer"}).status_code == 403
    assert web.post("/api/v1/tokens", json={"role": "viewer"}, headers=csrf).status_code == 201
    assert web.post("/api/v1/login-codes", headers=csrf).status_code == 403
    assert web.post("/logout", headers=csrf).status_code == 204
    assert web.get("/api/v1/workers", headers=cookie).status_code == 401


def test_a_viewer_is_offered_no_launch_and_revoking_ends_the_session(server, web):
    made = server.api.post("tokens", json={"role": "viewer"}).json()
    log_in(web, made["token"])
    assert 'href="/new' not in web.get("/fleet").text + web.get("/history").text
    refused = web.get("/new")
    assert (refused.status_code, refused.headers["content-type"][:9]) == (403, "text/html")
    server.api.delete(f"tokens/{made['id']}")
    assert web.get("/fleet").status_code == 303


def test_a_code_logs_in_once_and_an_agent_never(server, web):
    code = {"code": server.api.post("login-codes").json()["code"]}
    assert "HttpOnly" in web.post("/login", json=code).headers["set-cookie"]
    assert web.post("/login", json=code).status_code == 401
    assert web.post("/login", json={"token": server.token("agent")}).status_code == 403


def test_failed_logins_are_limited_but_bearer_tokens_are_not(server):
    # An address of its own, so that other tests can still log in.
    transport = httpx.HTTPTransport(local_address="127.0.0.9")
    with httpx.Client(base_url=server.url, transport=transport, timeout=90) as web:
        answers = [web.post("/login", json={"token": "no"}) for _ in range(MOST_FAILURES + 1)]
        assert [each.status_code for each in answers] == [401] * MOST_FAILURES + [429]
        bearer = {"Authorization": f"Bearer {server.admin_token}"}
        assert web.get("/api/v1/workers", headers=bearer).status_code == 200


def test_the_form_edits_the_yaml_in_place(server, web):
    text = "# why\nname: a\ntests:\n  - rw: read  # kept\n    sync: true\n"
    edits = [
        {"path": ["tests", 0, "bs"], "value": ["4k", "8k"]},
        {"path": ["name"], "value": None},
        {"path": ["tests", 1], "value": {"rw": "read", "bs": "4kk"}},
    ]
    csrf = log_in(web, server.admin_token)
    draft = web.post("/new/draft", json={"text": text, "edits": edits}, headers=csrf).json()
    assert draft["text"] == (
        "# why\ntests:\n  - rw: read  # kept\n    sync: true\n    bs: [4k, 8k]\n"
        "  - {rw: read, bs: 4kk}\n"
    )
    assert draft["problem"]["field"] == "tests[1].bs"


def test_run_again_keeps_what_flags_changed_but_not_consent():
    source = '{"preset": "envelope", "allow_writes": true, "warmup": "1s"}'
    ran = parse_spec(source.encode(), "a", Overrides(host="node1", duration="3s"))
    again = parse_spec(repeatable(source, ran).encode(), "b")
    assert (again.tests, again.workers, again.allow_writes) == (ran.tests, ran.workers, False)


@pytest.mark.parametrize(
    "source",
    [
        '{"preset": "quick"}',
        "baseline: old\ntolerance: 3%\ntags: {a: b}\ntests: [{rw: read, repeats: 5}, {rw: rw}]",
    ],
)
def test_run_again_is_gated_as_the_first_run_was(source):
    flags = Overrides(baseline="0123", tag=["build=1,500: #"], tolerance=["7.5%", "bw=10%"])
    ran = parse_spec(source.encode(), "a", flags)
    assert parse_spec(repeatable(source, ran).encode(), "b") == ran


def test_run_again_keeps_a_stored_sweep_that_was_written_without_spaces():
    ran = parse_spec(b"tests: [{rw: read, rate_iops: [1, 500]}]", "a")
    text = repeatable("tests: [{rw: read, rate_iops: [1,500]}]", ran)
    assert parse_spec(text.encode(), "b") == ran


def test_a_spec_that_is_refused_since_it_ran_comes_back_to_be_mended():
    ran = parse_spec(b"name: old\ntests: [{rw: read}]", "a")
    text = repeatable("tests: [{rw: read, direct: false, iodepth: 8}]", ran)
    assert "name: old" in text
    assert parse_spec(text.replace("iodepth: 8", "iodepth: 1").encode(), "b").name == "old"
