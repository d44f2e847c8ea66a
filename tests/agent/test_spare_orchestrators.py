"""How an agent chooses among several orchestrators."""

import contextlib
import socket
import threading

import pytest

from harness.product import free_port
from iofleet_agent import http_client
from iofleet_agent.contract.errors import InputError
from iofleet_agent.http_client import HttpClient, check_urls
from tests.support.mock_orchestrator import TOKEN, MockOrchestrator, eventually


@pytest.fixture
def mocks():
    with MockOrchestrator() as one, MockOrchestrator() as other:
        yield one, other


def link_to(first, *spares):
    return contextlib.closing(HttpClient(lambda: first, TOKEN, spares=spares))


def leave(client, timeout_s=60):
    client.persist(lambda: client.call("/leave", {}, timeout_s))


def test_urls_come_repeated_or_with_commas():
    given = ["http://a:1,https://b/x,y/, http://[::1]:3", "http://d"]
    assert check_urls(given) == ["http://a:1", "https://b/x,y", "http://[::1]:3", "http://d"]


@pytest.mark.parametrize("given", ["http://a:1,b:2", "http://a,b", "http://a:1,", ",http://a"])
def test_each_must_be_a_url(given):
    with pytest.raises(InputError, match="is not the orchestrator's URL"):
        check_urls([given])


def test_it_passes_over_one_that_is_down_or_does_not_know_its_token(mocks, caplog):
    stranger, good = mocks
    stranger.faults["/clock"] = lambda _: 401
    with link_to(f"http://127.0.0.1:{free_port()}", stranger.url, good.url) as client:
        leave(client)
    assert (stranger.calls, good.calls) == (["/clock"], ["/clock", "/leave"])
    assert f"{stranger.url} can't serve this agent" in caplog.text


def test_it_stays_with_one_that_is_alive_and_comes_back_only_when_it_must(mocks):
    first, second = mocks
    with link_to(first.url, second.url) as client:
        first.fail("/leave", 503)
        leave(client)
        assert not second.calls
        for away, other in (mocks, mocks[::-1]):
            away.fail("/leave", 503)
            away.fail("/clock", 503)
            leave(client)
            leave(client)
            assert client.url == other.url
            assert other.calls[-3:] == ["/clock", "/leave", "/leave"]


def test_one_time_out_frees_every_request_that_waits_on_a_frozen_one(mocks, monkeypatch):
    monkeypatch.setattr(http_client, "ALIVE_TIMEOUT_S", 1.0)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"http://127.0.0.1:{frozen.getsockname()[1]}"
        with link_to(url, mocks[0].url) as client:
            patient = threading.Thread(target=leave, args=(client, 200), daemon=True)
            patient.start()
            with frozen.accept()[0]:
                leave(client, 0.2)
                eventually(lambda: not patient.is_alive())
