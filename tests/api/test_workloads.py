"""Job files through the API."""

import httpx


def post(server, route, **request):
    headers = {"Authorization": f"Bearer {server.admin_token}"}
    return httpx.post(f"{server.url}/api/v1/{route}", headers=headers, trust_env=False, **request)


def test_strangers_convert_nothing(server):
    answer = httpx.post(f"{server.url}/api/v1/workloads", json={"text": "[a]"}, trust_env=False)
    assert answer.status_code == 401


def test_includes_come_from_the_request_and_never_from_the_server(server, tmp_path):
    (tmp_path / "part.fio").write_text("bs=16k\n")
    for name in (f"{tmp_path}/part.fio", f"{'../' * 20}{tmp_path}/part.fio", "part.fio"):
        job = {"text": f"[a]\ninclude {name}\n", "filename": f"{tmp_path}/a.fio"}
        refused = post(server, "workloads", json=job)
        assert refused.is_client_error
        assert "a.fio:2: include" in refused.json()["detail"]
    sent = {"includes": {"part.fio": "bs=${BS}"}, "variables": {"BS": "8k"}}
    answer = post(server, "workloads", json=job | sent).json()
    assert (answer["format"], "bs: 8k" in answer["spec"]) == ("fio", True)
    assert "fleet" in answer["notes"][0]


def test_a_job_file_posted_as_a_spec_is_pointed_on(server):
    assert "/api/v1/workloads" in post(server, "campaigns", content="[a]\nrw=read").json()["detail"]
