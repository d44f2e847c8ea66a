"""Prints what the role must know of a host, in one round trip. It holds the agent's token."""

import json
import shutil
import sys
from pathlib import Path

SETTINGS = Path("/etc/iofleet")
MARK = "# Written by the iofleet_agent role"
PROGRAMS = ("apt-get", "fio", "nvme", "prometheus-node-exporter")

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("the agent needs Python 3.9 or later; install one, and set iofleet_agent_python")

for path in (SETTINGS / "workers.yaml", Path("/etc/systemd/system/iofleet-agent.service")):
    if path.exists() and not path.read_text(errors="replace").startswith(MARK):
        sys.exit(f"{path} was not written by this role, which would replace it; move it away")

workers = []
for fragment in sorted(SETTINGS.glob("workers.d/*.json")):
    try:
        workers += json.loads(fragment.read_text())
    except ValueError as problem:
        sys.exit(f"{fragment} is not JSON ({problem}); run the playbook that wrote it again")
token = SETTINGS / "token"
found = {
    "workers": workers,
    "token": token.read_text(errors="replace").strip() if token.exists() else "",
    "programs": [name for name in PROGRAMS if shutil.which(name)],
    "has_folder": SETTINGS.is_dir(),
    "has_exporter": Path("/etc/systemd/system/iofleet-node-exporter.service").exists(),
}
print(json.dumps(found))
