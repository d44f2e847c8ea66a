"""How an orchestrator is to run."""

from __future__ import annotations

import ssl
from dataclasses import dataclass
from pathlib import Path

from iofleet.errors import InputError

# An agents' token that was made before the orchestrator, as one in a Kubernetes Secret is.
AGENT_TOKEN_VARIABLE = "IOFLEET_AGENT_TOKEN"


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path


def identity(certificate: Path | None, key: Path | None) -> Identity | None:
    """It is read early, so that a bad one is named before anything starts."""
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise InputError("--tls-cert and --tls-key go together; give both")
    try:
        # Without a password, OpenSSL would ask for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise InputError(
            f"{certificate} and {key} are not a PEM certificate and its key, without a passphrase"
        ) from None
    except OSError as problem:
        raise InputError(f"can't read {certificate} or {key}: {problem.strerror}") from None
    return Identity(certificate, key)


@dataclass(frozen=True)
class Settings:
    # Without it, campaigns that were queued before the start are left as they are, and no
    # schedule is followed.
    continue_old: bool = True
    grafana_url: str | None = None
    tls: Identity | None = None
    # Campaigns that ended longer ago are deleted.
    retain_s: float | None = None
