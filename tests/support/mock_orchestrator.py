"""The orchestrator's side of the agent protocol, on loopback, with faults to order."""

import base64
import dataclasses
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import blocks
from tests.support.counters import as_json

TOKEN = "agent-token"
# Far from this machine's wall clock, which an agent must not use.
EPOCH_AT = 1_000_000_000.0


def eventually(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class MockOrchestrator:
    def __init__(self):
        self.calls = []
        self.registrations = []
        self.samples = {}
        self.outcomes = {}
        self.facts = []
        self.host_samples = {}
        self.snapshots = []
        # What a report is answered with.
        self.pace = None
        # In the order of arrival.
        self.reports = []
        self.polled_recording = None
        self._recording = None
        # By path: a function of the request's body that returns a status to fail with, or None.
        self.faults = {}
        # Whether an assignment leaves the orders once its outcome is in.
        self.retires = True
        # The latest result of each action's order, and the orders that the last poll knew of.
        self.results = {}
        self.polled_actions = ([], [])
        self._actions = {}
        self._assignments = {}
        self._stopped = set()
        self._changed = threading.Condition()
        self._offset_s = EPOCH_AT - time.monotonic()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def now(self):
        return time.monotonic() + self._offset_s

    def set_clock(self, by_s):
        self._offset_s += by_s

    def assign(self, assignment, **unknown_fields):
        fields = dataclasses.asdict(assignment) | {"start_by_at": self.now() + 60}
        with self._changed:
            self._assignments[assignment.id] = fields | unknown_fields
            self._changed.notify_all()

    def stop(self, assignment_id):
        with self._changed:
            self._assignments.pop(assignment_id, None)
            self._stopped.add(assignment_id)
            self._changed.notify_all()

    def order(self, order_id, name, *, in_s=0.0, hold_s=600.0, **fields):
        """Returns when it is to begin."""
        start_at = self.now() + in_s
        order = {"id": order_id, "name": name, "start_at": start_at, "hold_s": hold_s}
        with self._changed:
            self._actions[order_id] = order | {"start_by_at": start_at + 60} | fields
            self._changed.notify_all()
        return start_at

    def call_off(self, order_id):
        with self._changed:
            self._actions[order_id]["called_off"] = True
            self._changed.notify_all()

    def withdraw(self, order_id):
        with self._changed:
            del self._actions[order_id]
            self._changed.notify_all()

    def record(self, recording):
        with self._changed:
            self._recording = recording
            self._changed.notify_all()

    def recorded(self, recording):
        with self._changed:
            return [each for (owner, _), each in self.host_samples.items() if owner == recording]

    def snapshot(self, recording, moment):
        def found():
            wanted = (recording, moment)
            return [s["facts"] for s in self.snapshots if (s["recording"], s["moment"]) == wanted]

        return eventually(found)[-1]

    def fail(self, path, *statuses):
        """Answer the next requests with these statuses."""
        pending = list(statuses)
        self.faults[path] = lambda _: pending.pop(0) if pending else None

    def outcome(self, assignment_id):
        return eventually(lambda: self.outcomes.get(assignment_id))

    def sequences(self, assignment_id):
        with self._changed:
            return [sequence for owner, sequence in self.samples if owner == assignment_id]

    def wait_for_calls(self, path, count=2):
        goal = self.calls.count(path) + count
        eventually(lambda: self.calls.count(path) >= goal)

    def answer(self, path, body):
        self.calls.append(path)
        if path == "/report":
            body["samples"] = blocks.as_json(body["block"])
        if status := self.faults.get(path, lambda _: None)(body):
            return status, {"detail": f"mock refusal {status}"}
        with self._changed:
            if path == "/clock":
                return 200, {"now_at": self.now()}
            if path == "/poll":
                known = (set(body["assignments"]), set(body["stopped"]), body["recording"])
                self.polled_recording = body["recording"]
                self.polled_actions = actions = (body["actions"], body["called_off"])
                self._changed.wait_for(
                    lambda: (
                        known != (set(self._assignments), self._stopped, self._recording)
                        or actions != self._action_ids()
                    ),
                    timeout=0.1,
                )
                orders = {"assignments": [*self._assignments.values()], "stopped": [*self._stopped]}
                ordered = [dict(order) for order in self._actions.values()]
                return 200, orders | {"recording": self._recording, "actions": ordered}
            if path == "/register":
                self.registrations.append(body)
            elif path == "/report":
                self._take(body)
                if self.pace:
                    return 200, self.pace
            elif path != "/leave":
                return 404, {"detail": "Not Found"}
            return 204, None

    def _action_ids(self):
        return [*self._actions], [i for i, o in self._actions.items() if o.get("called_off")]

    def _take(self, report):
        for result in report.get("actions", []):
            if result["revision"] > self.results.get(result["id"], {"revision": -1})["revision"]:
                self.results[result["id"]] = result
        for sample in report["samples"]:
            self.samples.setdefault((sample["assignment"], sample["sequence"]), sample)
        for outcome in report["outcomes"]:
            self.outcomes.setdefault(outcome["assignment"], outcome)
            if self.retires:
                self._assignments.pop(outcome["assignment"], None)
                self._stopped.discard(outcome["assignment"])
        self.facts += report["facts"]
        if block := base64.b64decode(report.get("host_counters", "")):
            report["host_samples"] = as_json(block)
        for sample in report.get("host_samples", []):
            self.host_samples.setdefault((sample["recording"], sample["sequence"]), sample)
        self.snapshots += report.get("snapshots", [])
        self.reports.append(report)
        self._changed.notify_all()


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """Agents get killed in mid-request."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            status, answer = self.server.mock.answer(self.path.removeprefix("/api/v1/agent"), body)
        else:
            status, answer = 401, {"detail": "the token is not valid"}
        if status == "hang up":
            self.close_connection = True
            return
        data = b"" if answer is None else json.dumps(answer).encode()
        if status == "proxy's page":
            status, data = 404, b"<h1>No such backend</h1>"
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
