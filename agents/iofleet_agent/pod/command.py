"""`iofleet agent pod`: writes the pod's workers file, runs the agent, and leaves the fleet."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from iofleet_agent.contract.errors import IofleetError, os_errors
from iofleet_agent.contract.messages import NODE_LABEL, Farewell
from iofleet_agent.contract.names import as_name
from iofleet_agent.guard.ledger import LEDGER_FILE, Ledger
from iofleet_agent.http_client import HttpClient, check_urls
from iofleet_agent.pod.node_drives import matching_drives
from iofleet_agent.pod.owner import is_unwanted
from iofleet_agent.setup.commands import PROGRAM, ROOT, Parser
from iofleet_agent.state_folder import write_record

LEAVE_TIMEOUT_S = 5.0

log = logging.getLogger(__name__)


def run(arguments: list[str], agent: Callable[[list[str]], int]) -> int:
    """`agent` is the agent's own command line."""
    options = _parser().parse_args(arguments)
    # A node's name may have 253 characters.
    host = as_name(options.host)
    url = options.url or _secret(options.secret / "url")
    token = _secret(options.secret / "token")
    authority = options.secret / "ca.crt"
    ca_file = str(authority) if authority.exists() else None
    # It lasts as long as the pod, and lies on no claim.
    scratch = Path(tempfile.gettempdir()) / "iofleet-pod"
    data_dir = options.state or scratch
    with os_errors("can't keep the pod's state", "give it writable volumes"):
        write_record(scratch / "workers.yaml", _workers_file(host, options))
        if options.state:
            _prepare_state(options.state / "agents" / host, scratch, options.target)
    flags = [f"--workers={scratch / 'workers.yaml'}", f"--data-dir={data_dir}", f"--url={url}"]
    flags += [f"--token-file={options.secret / 'token'}"]
    code = agent(flags + ([f"--ca-file={ca_file}"] if ca_file else []))
    if code == 0 and is_unwanted(options.owner, options.host):
        _leave_for_good(host, check_urls([url]), token, ca_file)
    return code


def _parser() -> Parser:
    about = "Run the agent in a pod of the manifests that `iofleet k8s` prints."
    parser = Parser(prog=f"{PROGRAM} pod", description=about, allow_abbrev=False)
    add = parser.add_argument
    add("--host", required=True, help="its name in the fleet; a worker's is that of its pod")
    add("--cluster", required=True)
    add("--node", required=True, help="the node that it runs on")
    add("--owner", required=True, metavar="KIND/NAME", help="as in statefulsets/iofleet-worker")
    add("--secret", type=Path, required=True, metavar="DIR", help="holds token, url and ca.crt")
    add("--url", help="the orchestrator (default: the Secret's)")
    add("--target", metavar="PATH", help="its block claim, or a file on its claim; writable")
    add("--size", help="of the target")
    add("--state", type=Path, metavar="DIR", help="a volume that follows the pod, for the ledger")
    add("--drives", nargs="*", metavar="PATTERN", help="the node's drives to count, if any")
    return parser


def _workers_file(host: str, options: argparse.Namespace) -> dict[str, object]:
    document: dict[str, object] = {"host": host, "cluster": options.cluster}
    if options.drives is not None:
        document["drives"] = matching_drives(ROOT, options.drives)
    if options.target:
        target = {"path": options.target, "writable": True}
        target |= {"size": options.size} if options.size else {}
        document["workers"] = [{"labels": {NODE_LABEL: options.node}, "targets": [target]}]
    return document


def _prepare_state(state: Path, scratch: Path, target: str | None) -> None:
    """The volume may lie on the storage under test, so the spool's steady writes go elsewhere."""
    state.mkdir(parents=True, exist_ok=True)
    (scratch / "spool").mkdir(exist_ok=True)
    (state / "spool").unlink(missing_ok=True)
    (state / "spool").symlink_to(scratch / "spool")
    if target:
        # The path is always the same claim, but a driver may give it a new serial on a new node.
        Ledger(state / LEDGER_FILE).update(state.name, target, pin="")


def _secret(path: Path) -> str:
    with os_errors(str(path), f'give the pod\'s Secret the key "{path.name}"'):
        return path.read_text(errors="replace").strip()


def _leave_for_good(host: str, urls: list[str], token: str, ca_file: str | None) -> None:
    farewell = dataclasses.asdict(Farewell(host, "", for_good=True))
    for url in urls:
        with contextlib.closing(HttpClient(partial(str, url), token, ca_file)) as client:
            try:
                client.call("/leave", farewell, LEAVE_TIMEOUT_S)
            except IofleetError as problem:
                log.warning("%s was not told (%s); run `iofleet retire %s`", url, problem, host)
            else:
                log.info("%s has left the fleet", host)
                return
