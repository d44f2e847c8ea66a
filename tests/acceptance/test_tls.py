import contextlib
import re
import subprocess

from harness.product import Command, Server, measured, paced, write_json
from tests.support.fio import require
from tests.support.lab import scratch_worker


def self_signed(directory, name):
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([require("openssl"), *request, *names, *files], check=True, capture_output=True)
    return certificate, key


def test_a_campaign_runs_over_tls_and_an_unknown_authority_is_refused(tmp_path):
    (certificate, key), (other, other_key) = (self_signed(tmp_path, n) for n in ("ours", "other"))
    mismatched = ["serve", f"--tls-cert={certificate}", f"--tls-key={other_key}", "--data-dir=none"]
    assert "not a PEM certificate and its key" in Command(tmp_path, mismatched).finish().stderr
    flags = (f"--tls-cert={certificate}", f"--tls-key={key}")
    with contextlib.closing(Server(tmp_path, *flags)) as server:
        url = re.search(r"https://[0-9.:]+", server.command.stderr)[0]
        env = {"IOFLEET_URL": url, "IOFLEET_TOKEN": server.admin_token}
        env["IOFLEET_DATA_DIR"] = str(tmp_path / "client")
        write_json(tmp_path / "w.yaml", {"workers": [scratch_worker(tmp_path, "w")]})
        write_json(tmp_path / "s.yaml", paced(warmup="0s", duration="1s"))
        run = ["run", "s.yaml", "--workers=w.yaml", "--json", f"--ca-file={certificate.name}"]
        assert measured(Command(tmp_path, run, env).finish().json())[0]["total"]["ios"] > 0
        agent = ["agent", "--workers=w.yaml", "--data-dir=agent", f"--ca-file={other}"]
        for arguments in (["list"], agent):
            refused = Command(tmp_path, arguments, env).finish()
            assert (refused.code, "not trusted" in refused.stderr) == (2, True)
