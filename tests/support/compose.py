"""docker-compose.yml as docker-compose reads it. That takes no engine."""

import json
import os
import shutil
import subprocess

from harness.product import CHECKOUT
from tests.support.fio import require


def made_env(directory):
    """The .env that deploy/make-env writes, in a copy of what it needs."""
    (directory / "deploy").mkdir(exist_ok=True)
    for name in ("deploy/make-env", ".env.example"):
        shutil.copy(CHECKOUT / name, directory / name)
    subprocess.run([directory / "deploy/make-env"], check=True, capture_output=True)
    return directory / ".env"


def compose_config(env_file, *flags, **env):
    program = require(CHECKOUT / ".tools/compose/bin/docker-compose")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("IOFLEET_", "COMPOSE_"))}
    command = [program, f"--env-file={env_file}", *flags, "config", "--format=json"]
    return subprocess.run(command, cwd=CHECKOUT, env=kept | env, capture_output=True, text=True)


def services_of(env_file, *flags, **env):
    done = compose_config(env_file, *flags, **env)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]
