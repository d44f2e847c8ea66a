"""docker-compose.yml and the Dockerfile, as far as they can be tried without an engine."""

import re
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from harness.product import CHECKOUT
from iofleet_agent.workers_file import load_workers
from tests.support.compose import compose_config, made_env, services_of

PASSWORDS = ("IOFLEET_DB_PASSWORD", "IOFLEET_GRAFANA_DB_PASSWORD", "IOFLEET_GRAFANA_ADMIN_PASSWORD")
DOCKERFILE = (CHECKOUT / "Dockerfile").read_text()


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    return made_env(tmp_path_factory.mktemp("compose"))


@pytest.fixture(scope="module")
def services(env_file):
    return services_of(env_file, "--profile=demo")


def mounts(service, kind):
    return {v["target"]: v["source"] for v in service.get("volumes", ()) if v["type"] == kind}


def test_no_load_generator_starts_without_the_demo_profile(env_file):
    assert set(services_of(env_file)) == {
        "postgres",
        "orchestrator",
        "tokens",
        "prometheus",
        "grafana",
    }


@pytest.mark.parametrize("password", PASSWORDS)
def test_it_refuses_to_start_without_a_password(env_file, password):
    refused = compose_config(env_file, **{password: ""})
    assert refused.returncode != 0
    assert f"{password} is missing a value: run deploy/make-env" in refused.stderr


def test_the_example_holds_no_password():
    assert compose_config(CHECKOUT / ".env.example").returncode != 0


def test_passwords_are_random_private_and_made_once(env_file, tmp_path):
    first = made_env(tmp_path).read_text()
    assert made_env(tmp_path).read_text() == first
    assert len(set(re.findall(r"_PASSWORD=(\w{48})\n", first + env_file.read_text()))) == 6
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600


def test_ports_are_on_loopback_and_only_the_agent_reaches_fio(services):
    ports = {name: port for name, each in services.items() for port in each.get("ports", ())}
    assert set(ports) == {"orchestrator", "prometheus", "grafana"}
    assert {port["host_ip"] for port in ports.values()} == {"127.0.0.1"}
    beside_fio = {name for name, each in services.items() if "/sockets" in mounts(each, "volume")}
    assert beside_fio == {"agent", "fio1", "fio2"}
    assert {services[name]["network_mode"] for name in ("fio1", "fio2")} == {"none"}
    assert "-m 700 /sockets" in DOCKERFILE


def test_images_are_pinned_and_servers_have_health_checks(services):
    images = [each["image"] for each in services.values() if "build" not in each]
    for image in images + re.findall(r"^FROM (\S+)", DOCKERFILE, re.M):
        assert re.search(r":v?\d+\.\d+", image), image
    unchecked = {name for name, each in services.items() if "healthcheck" not in each}
    assert unchecked == {"tokens", "agent-token", "agent"}


def test_every_path_that_compose_names_exists(services):
    for name, service in services.items():
        binds = mounts(service, "bind")
        for source in binds.values():
            assert any(Path(source).iterdir()), source
        if "build" in service:
            assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
            for target in mounts(service, "volume"):
                assert re.search(rf"install -d .* {target}\s", DOCKERFILE), target
        for path in re.findall(r"(?:^|[ =])(/\S+)", " ".join(service.get("command") or ())):
            folder, _, file = path.rpartition("/")
            if folder in binds:
                assert Path(binds[folder], file).is_file(), (name, path)
            elif not {path, folder} & set(mounts(service, "volume")):
                assert re.search(rf"^COPY \S+ {path}$", DOCKERFILE, re.M), (name, path)


def test_the_build_context_holds_all_that_the_image_is_made_from():
    rules = (CHECKOUT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    needed = [
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"],
        *(project["project"]["readme"], "pyproject.toml", "requirements.txt"),
        *re.findall(r"^COPY (\w\S*)", DOCKERFILE, re.M),
        *re.findall(r"/src/(\S+)", DOCKERFILE),
    ]
    for path in needed:
        assert (CHECKOUT / path).exists(), path
        assert f"!{Path(path).parts[0]}" in rules, path


def test_the_services_are_given_what_their_files_ask_for(services):
    provisioning = CHECKOUT / "dashboards/provisioning"
    text = "".join(path.read_text() for path in provisioning.rglob("*.y*ml"))
    wanted = set(re.findall(r"IOFLEET_[A-Z_]+", text))
    assert wanted
    assert wanted <= set(services["grafana"]["environment"])
    assert "/var/lib/grafana/dashboards" in text

    config = (CHECKOUT / "deploy/prometheus/prometheus.yml").read_text()
    (token_folder,) = set(re.findall(r"credentials_file: (\S+)/token\n", config))
    volume = mounts(services["prometheus"], "volume")[token_folder]
    assert volume == mounts(services["tokens"], "volume")["/tokens/viewer"]

    demo = load_workers(CHECKOUT / "deploy/demo/workers.yaml")
    sockets = [services[name]["environment"]["SOCKET"] for name in ("fio1", "fio2")]
    assert [each.server.host for each in demo.workers] == sockets
    assert demo.node_exporter.host in services


def test_a_token_is_made_once_and_again_when_revoked(server, tmp_path):
    files = {role: tmp_path / role for role in ("viewer", "agent")}

    def provide():
        script = CHECKOUT / "deploy/provide_tokens.py"
        command = [sys.executable, script, server.url, server.data_dir / "admin.token"]
        subprocess.run([*command, *(f"{r}={path}" for r, path in files.items())], check=True)
        return {role: path.read_text() for role, path in files.items()}

    first = provide()
    made = {each["role"]: each["id"] for each in server.get("tokens") if each["name"] == "compose"}
    server.api.delete(f"tokens/{made['viewer']}").raise_for_status()
    second = provide()
    assert second["agent"] == first["agent"]
    assert second["viewer"] != first["viewer"]
    with server.client(second["viewer"]) as api:
        assert api.get("prometheus/targets").status_code == 200
        assert api.get("tokens").status_code == 403
