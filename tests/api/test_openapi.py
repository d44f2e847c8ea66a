"""Holds every route to the OpenAPI document, with Schemathesis."""

import contextlib
import gzip
import re
import unittest
from collections import Counter
from pathlib import Path

import psycopg
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode, checks
from schemathesis.core.failures import FailureGroup

from iofleet_agent.contract import VERSION
from iofleet_agent.contract.messages import PROTOCOL
from tests.support.campaign_pages import finished_campaign

ROOT = Path(__file__).parents[2]
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
REGISTRATION = {
    "protocol": PROTOCOL,
    "version": VERSION,
    "host": "h",
    "cluster": "c",
    "instance": "i",
    "workers": [{"name": "w", "server": None, "labels": {}, "targets": []}],
}
# Success needs a running campaign or a real agent, and this orchestrator must have neither.
NEVER_SUCCEED = {
    "POST /api/v1/campaigns",
    "POST /api/v1/campaigns/preview",
    "POST /api/v1/specs/{name}/runs",
    "POST /api/v1/campaigns/{campaign_id}/cancel",
    "POST /api/v1/campaigns/{campaign_id}/resume",
    "POST /api/v1/campaigns/{campaign_id}/events",
}


class Subject:
    """An orchestrator without agents, which holds a restored campaign and an imported one."""

    def __init__(self, server, archive, session):
        self.server, self.session = server, session
        self.schema = schemathesis.openapi.from_dict(server.get("openapi.json"))
        self.agent_token = server.token("agent")
        self.fio_json = gzip.decompress(
            (ROOT / "tests/data/fio-wire/fio-3.33/client-output.json.gz").read_bytes()
        )
        self.restored, self.imported = (
            server.api.post("imports", content=data).raise_for_status().json()
            for data in (archive, self.fio_json)
        )
        self.answers = Counter()

    def operations(self):
        """Nothing is queued once there are hosts, and nothing ends once there are webhooks."""
        found = [each.ok() for each in self.schema.get_all_operations()]
        late = ("/agent/", "/workers", "/hosts", "/prometheus", "/metrics", "/webhooks")
        return sorted(found, key=lambda o: sum(n for n, p in enumerate(late, 1) if p in o.path))

    def make_real(self, case, turn):
        """Puts things that exist in place of the generated names."""
        api, path = self.server.api, case.path
        campaign = (self.restored, self.imported)[turn % 2]
        real = {"campaign_id": campaign["id"], "step": campaign["steps"][-1]["id"], "name": "w"}
        if any(part in path for part in ("/agent/", "/workers", "/hosts")):
            real["host"] = "h"
            with self.server.client(self.agent_token) as agent:
                agent.post("agent/register", json=REGISTRATION).raise_for_status()
        if path.endswith(("/agent/poll", "/agent/report", "/agent/leave")):
            # A poll that is wrong about its recording is answered at once.
            own = {"recording": 1} if path.endswith("poll") else {}
            case.body = case.body | {"host": "h", "instance": "i"} | own
        elif path.endswith("/agent/register") and not turn:
            case.body = REGISTRATION
        elif "{token_id}" in path:
            real["token_id"] = api.post("tokens", json={"role": "viewer"}).json()["id"]
        elif "/webhooks" in path:
            hook = {"url": f"{self.server.url}/healthz"}
            real["webhook_id"] = api.post("webhooks", json=hook).json()["id"]
            if case.method == "POST":
                case.body = case.body | hook
        elif "/baselines" in path:
            api.put("baselines/w", json={"campaign_id": campaign["id"]})
            if case.method == "PUT":
                case.body = {"campaign_id": campaign["id"]}
        elif "/specs" in path:
            unscheduled = {"text": "tests: [{rw: read}]"}
            api.put("specs/w", json=unscheduled)
            if case.method == "PUT":
                case.body = unscheduled
        elif "/comparisons" in path:
            other = (self.imported, self.restored)[turn % 2]
            case.query = {"base": campaign["id"], "new": other["id"]}
        elif case.method == "DELETE" and "{campaign_id}" in path:
            spare = api.post("imports?name=spare", content=self.fio_json).json()
            real["campaign_id"] = spare["id"]
        elif case.method == "PATCH":
            case.body = {"tags": {"turn": str(turn)}}
        elif "/trends" in path:
            case.query = {"name": campaign["name"]}
        elif "/imports" in path:
            case.body, case.media_type, case.query = self.fio_json, "application/octet-stream", {}
        elif "/workloads" in path:
            case.body = {"text": "[read]\nrw=randread\nbs=4k\nruntime=10\ntime_based\n"}
        elif path.endswith("/campaigns") and case.method == "GET" and not turn:
            case.query = {"limit": 1}
        case.path_parameters = {key: real[key] for key in case.path_parameters or ()}

    def send(self, case):
        if re.fullmatch(r"\D*0*[123](\.0*)?\s*", str(case.path_parameters.get("token_id"))):
            return  # The tokens that this test uses.
        token = self.agent_token if "/agent/" in case.path else self.server.admin_token
        response = case.call(
            self.server.url, self.session, {"Authorization": f"Bearer {token}"}, timeout=90
        )
        self.answers[case.operation.label, response.status_code // 100] += 1
        case.validate_response(response, checks=CHECKS)


@pytest.fixture
def subject(server, template, tmp_path):
    archive = server.api.get(f"campaigns/{finished_campaign(server)['id']}/export").content
    with contextlib.closing(template.serve(tmp_path)) as own, requests.Session() as session:
        session.trust_env = False
        yield Subject(own, archive, session)
        with psycopg.connect(own.database_url) as db:
            assert not db.execute("SELECT FROM deliveries").rowcount
    assert "Traceback" not in own.command.stderr, own.command.stderr


def generated(operation, mode, count):
    cases = []

    @settings(
        max_examples=count,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        database=None,
    )
    @given(operation.as_strategy(mode))
    def collect(case):
        cases.append(case)

    # A route without parameters has no wrong request.
    with contextlib.suppress(Unsatisfiable, pytest.skip.Exception, unittest.SkipTest):
        collect()
    return cases


@pytest.mark.xdist_group("finished_campaign")
@pytest.mark.parametrize(
    "count", [2, pytest.param(20, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
)
def test_no_request_gets_a_5xx_or_an_answer_outside_the_document(subject, count):
    failures, operations = {}, subject.operations()
    for operation in operations:
        right = generated(operation, GenerationMode.POSITIVE, 2 * count)
        wrong = generated(operation, GenerationMode.NEGATIVE, count)
        for turn, case in enumerate([*right, *wrong]):
            if turn < len(right) and turn % 4 < 2:
                subject.make_real(case, turn)
            try:
                subject.send(case)
            except FailureGroup as failure:
                failures.setdefault(operation.label, str(failure)[:3000])
    classes = Counter(f"{kind}xx" for _, kind in subject.answers.elements())
    print(f"{len(operations)} operations, {subject.answers.total()} requests: {dict(classes)}")
    assert not failures, "\n".join(f"{label}: {text}" for label, text in failures.items())
    assert {o.label for o in operations if not subject.answers[o.label, 2]} <= NEVER_SUCCEED
