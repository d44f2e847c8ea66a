"""Whose certificates an agent or a client accepts from the orchestrator."""

from __future__ import annotations

import os
import ssl

from iofleet_agent.contract.errors import InputError

CA_VARIABLE = "IOFLEET_CA_FILE"
HOW_TO_TRUST = f"name its authority's certificate with --ca-file or {CA_VARIABLE}"


def client_context(ca_file: str | None = None) -> ssl.SSLContext:
    """The named authority alone, or else the system's."""
    ca_file = ca_file or os.environ.get(CA_VARIABLE) or None
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise InputError(f"{ca_file} holds no PEM certificate; check --ca-file") from None
    except OSError as problem:
        raise InputError(f"{ca_file}: {problem.strerror}; check --ca-file") from None
