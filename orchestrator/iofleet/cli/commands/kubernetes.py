"""The command that prints manifests for Kubernetes."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
import sys
from typing import Annotated

import typer

from iofleet.cli.commands.flags import AsJson, option
from iofleet_agent.contract import VERSION

app = typer.Typer()


@app.command()
def k8s(
    storage_class: Annotated[str, option("The storage to measure.", "NAME")],
    workers: Annotated[int, option("How many pods, each with a claim of its own.", "N")],
    size: Annotated[str, option("Of each claim, as in 50GiB.", "SIZE", "--size")],
    image: Annotated[
        str | None, option("Built from iofleet's Dockerfile.", "IMAGE", "--image")
    ] = None,
    block: Annotated[
        bool, typer.Option("--block", help="Raw block claims. Their pods run as root.")
    ] = False,
    node_drives: Annotated[
        list[str] | None,
        option("Count the nodes' drives with this name or model; may be repeated.", "PATTERN"),
    ] = None,
    orchestrator: Annotated[
        bool, typer.Option("--orchestrator", help="Run an orchestrator in the cluster too.")
    ] = False,
    url: Annotated[
        str | None, option("Your orchestrator. Default: the Secret's url.", "URL", "--url")
    ] = None,
    state_class: Annotated[
        str | None, option("For the database and ledgers. Default: --storage-class.", "NAME")
    ] = None,
    namespace: Annotated[
        str | None, option("An existing one. Default: a new one, named as --name.", "NAME")
    ] = None,
    name: Annotated[str, typer.Option(help="Begins every object's name.")] = "iofleet",
    cluster: Annotated[str, typer.Option(help="The workers' cluster in iofleet.")] = "kubernetes",
    as_json: AsJson = False,
) -> None:
    """Print manifests for `kubectl apply` that put workers on a storage class."""
    from iofleet.cli import terminal
    from iofleet.cli.kubernetes.manifests import advice, as_yaml, manifests
    from iofleet.cli.kubernetes.settings import Deployment, claim_bytes

    deployment = Deployment(
        name=name,
        namespace=namespace,
        image=f"iofleet:{VERSION}" if image is None else image,
        cluster=cluster,
        workers=workers,
        storage_class=storage_class,
        claim_bytes=claim_bytes(size),
        block=block,
        state_class=state_class or storage_class,
        node_drives=tuple(node_drives or ()),
        orchestrator=orchestrator,
        url=url,
    )
    objects = manifests(deployment, f"iof_{secrets.token_hex(32)}" if orchestrator else None)
    if orchestrator:
        _keep_output_private()
    if as_json:
        terminal.show_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        print(as_yaml(objects), end="")
    if image is None:
        built = f"No image is published: build {deployment.image} from the Dockerfile, or give"
        print(f"{built} --image.", file=sys.stderr)
    for line in advice(deployment):
        print(line, file=sys.stderr)


def _keep_output_private() -> None:
    """It holds a token, and the file that a shell makes for `>` is usually for all to read."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)
