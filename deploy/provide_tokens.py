"""Keeps a working token in each of some files, so that no other container sees the admin's.

Usage: provide_tokens.py URL ADMIN_TOKEN_FILE ROLE=FILE...
"""

import sys
import time
from pathlib import Path

import httpx

PATIENCE_S = 60


def bearer(path: Path) -> dict[str, str]:
    token = path.read_text().strip() if path.exists() else ""
    return {"Authorization": f"Bearer {token}"} if token else {}


def works(api: httpx.Client, path: Path) -> bool:
    answer = api.get("hosts", headers=bearer(path))
    # An agent's token is known, but may not read the fleet.
    if answer.status_code not in (401, 403):
        answer.raise_for_status()
    return answer.status_code != 401


def provide(api: httpx.Client, admin: Path, role: str, path: Path) -> None:
    if works(api, path):
        return
    made = api.post("tokens", headers=bearer(admin), json={"role": role, "name": "compose"})
    staged = path.with_name(f"{path.name}.new")
    staged.write_text(made.raise_for_status().json()["token"])
    # Its reader runs as another user. What keeps it private is who mounts the volume.
    staged.chmod(0o644)
    staged.replace(path)
    print(f"made a token with the role {role} in {path}")


def main(url: str, admin_file: str, *wanted: str) -> None:
    admin, deadline = Path(admin_file), time.monotonic() + PATIENCE_S
    with httpx.Client(base_url=f"{url}/api/v1", timeout=30, trust_env=False) as api:
        # The orchestrator answers a moment before it has written its admin token.
        while not works(api, admin):
            if time.monotonic() > deadline:
                sys.exit(f"{admin} holds no working token; restart the orchestrator")
            time.sleep(0.2)
        for each in wanted:
            role, _, path = each.partition("=")
            provide(api, admin, role, Path(path))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except (httpx.HTTPError, OSError) as problem:
        sys.exit(f"can't provide the tokens: {problem}")
