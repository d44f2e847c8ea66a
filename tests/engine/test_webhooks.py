import contextlib
import hmac
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.product import paced, wait_for
from iofleet.engine import webhooks as delivery
from iofleet.store import webhooks
from tests.support.lab import Lab, scratch_worker


@contextlib.contextmanager
def receiver(*codes):
    """Answers with each code in turn, and not at all for None. Its address and its calls."""
    calls, answers, closing = queue.Queue(), iter(codes), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            if (code := next(answers)) is None:
                closing.wait()
                return
            self.send_response(code)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook", calls
        finally:
            closing.set()
            server.shutdown()


def test_only_an_admin_sees_or_changes_webhooks(server):
    for token, status in ((None, 401), (server.token("operator"), 403)):
        with server.client(token) as api:
            assert api.get("webhooks").status_code == status
            assert api.post("webhooks", json={"url": "x"}).status_code == status
            assert api.delete("webhooks/1").status_code == status
    assert server.api.delete("webhooks/999999").status_code == 404


@pytest.mark.parametrize("url", ["", "hook", "ftp://127.0.0.1/", "http://", "http://[::1]:99999"])
def test_what_is_not_an_http_address_is_refused(server, url):
    response = server.api.post("webhooks", json={"url": url})
    assert (response.status_code, "is not an address" in response.text) == (422, True)


def run_with_expectation(lab, **options):
    spec = paced(warmup="0s", duration="1s", expect={"iops": ">= 1M"})
    workers = [scratch_worker(lab.directory, "w", size="1MiB")]
    return lab.run(spec, workers, "--tag=build=7", **options)


@pytest.mark.long
def test_a_run_on_the_embedded_stack_waits_for_its_call(lab):
    url, calls = lab.stack.enter_context(receiver(503, 200))
    assert lab.iofleet("webhook", "add", url, embedded=True).code == 0
    run_with_expectation(lab, embedded=True)
    assert calls.qsize() == 2
    assert "delivered" in lab.iofleet("webhook", "list", embedded=True).stdout
    assert lab.iofleet("webhook", "remove", "1", embedded=True).code == 0


def test_a_campaigns_end_is_announced_signed_and_retried(template, tmp_path, stack):
    # A webhook hears of every campaign, so on a shared orchestrator it would hear of other tests'.
    lab = Lab(stack.enter_context(contextlib.closing(template.serve(tmp_path))), tmp_path, stack)
    url, calls = lab.stack.enter_context(receiver(503, 200))
    added = lab.iofleet("webhook", "add", url.replace("//", "//ci:hunter2@"), "--json").json()
    run = run_with_expectation(lab)
    campaign = json.loads(run.stdout)

    (_, first), (headers, body) = calls.get(timeout=60), calls.get(timeout=60)
    assert first == body
    signature = hmac.new(added["secret"].encode(), body, "sha256").hexdigest()
    assert headers["X-Iofleet-Signature"] == f"sha256={signature}"
    news = json.loads(body)
    assert news["delivery_id"] == headers["X-Iofleet-Delivery"]
    assert (news["id"], news["tags"]) == (campaign["id"], {"build": "7"})
    assert news["exit_code"] == campaign["exit_code"] == run.code != 0
    assert (news["status"], news["gate"]) == ("completed", campaign["gate"]["outcome"])
    assert f"verdict {campaign['steps'][-1]['verdict']}" in news["text"]

    def settled():
        (listed,) = lab.server.get("webhooks")
        return listed if listed["last_delivery"]["status"] != "pending" else None

    listed = wait_for(settled, "the outcome")
    last = listed["last_delivery"]
    assert (last["status"], last["attempts"], last["detail"]) == ("delivered", 2, "answered 200")
    assert added["secret"] not in str(listed)
    assert "hunter2" not in str(listed)


@pytest.mark.parametrize(
    ("code", "status", "detail"),
    [
        (204, "delivered", "answered 204"),
        (307, "failed", "redirects are not followed"),
        (404, "failed", "answered 404"),
        (429, "pending", "answered 429"),
        (None, "pending", "no answer within"),
    ],
)
def test_a_call_is_tried_again_only_if_that_may_help(monkeypatch, code, status, detail):
    monkeypatch.setattr(delivery, "TIMEOUT_S", 60 if code else 0.3)
    with receiver(code) as (url, calls):
        outcome = delivery.attempt(webhooks.Call(url, "secret", "{}", 0), "id")
    assert (outcome[0], detail in outcome[1]) == (status, True)
    assert calls.qsize() <= 1
