"""Loads, fills and read-backs with fio's rbd engine."""

from __future__ import annotations

import os

from iofleet_agent.config import BackEndSettings, Worker
from iofleet_agent.contract.drivers import RBD
from iofleet_agent.drivers import run
from iofleet_agent.drivers.jobfile import Plugin

_CLIENT_OPTIONS = (
    # fio turns the first off for direct I/O only since 3.26, and the others never. Without them
    # a write ends when the OSDs have committed it, which is all that `sync` asks for.
    "--rbd_cache=false",
    "--rbd_persistent_cache_mode=disabled",
    "--rbd_parent_cache_enabled=false",
    # fio's messages go to the orchestrator, and a complaint about a keyring may quote it.
    "--log_to_stderr=false",
    "--err_to_stderr=false",
)


def login_of(worker: Worker) -> BackEndSettings:
    """Without a Ceph back end, Ceph's own defaults hold."""
    named = worker.back_end
    return named if named and named.kind == "ceph" else BackEndSettings("ceph")


def plugin_of(worker: Worker) -> Plugin:
    login = login_of(worker)
    # The engine has no option for a conf, or for the client's settings.
    environment = {"CEPH_ARGS": " ".join([os.environ.get("CEPH_ARGS", ""), *_CLIENT_OPTIONS])}
    if login.conf:
        environment["CEPH_CONF"] = login.conf
    target_lines = {}
    for target in worker.targets:
        pool, _, name = (target.filename or "").partition("/")
        target_lines[target.path] = [f"pool={pool}", f"rbdname={name}"]
    lines = [f"clientname={login.user}"] if login.user else []
    return Plugin(str(RBD.engine), environment, lines, target_lines=target_lines)


RUNNER = run.runner_with(plugin_of)
