"""The addresses of fio servers, as people and fio write them."""

from __future__ import annotations

import ipaddress
import re
from pathlib import PurePosixPath

from iofleet_agent.config import Address

DEFAULT_PORT = 8765
# Linux's limit. fio cuts a longer path short.
_MAX_SOCKET_BYTES = 107

_FORMS = tuple(
    re.compile(form)
    for form in (
        r"\[(?P<host>[^\]]*)\](?:[:,](?P<port>.*))?",
        r"(?P<host>[^,]*),(?P<port>.*)",
        r"(?P<host>[^:]*):(?P<port>[^:]*)",
        r"(?P<host>.*)(?P<port>\0)?",
    )
)
_HOST_NAME = re.compile(r"(?=.{1,254}$)(?:[a-z0-9_][a-z0-9_-]{0,62}(?:\.|$))+")
_COMPLAINT = "is not a server's address; write HOST, HOST:PORT, [IPV6]:PORT or sock:PATH"


def parse_address(text: str) -> Address:
    """Raises a ValueError that follows the quoted value, as the parsers of units do."""
    text = text.strip()
    if text.startswith("sock:"):
        return Address(_socket_path(text.removeprefix("sock:")), 0)
    text = re.sub(r"^ip[46]?:", "", text)
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        raise ValueError(_COMPLAINT)
    host = _host(match["host"].strip())
    port = str(DEFAULT_PORT) if match["port"] is None else match["port"].strip()
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 1 <= int(port) <= 65535:
        raise ValueError("has no valid port; use 1 to 65535, as in HOST:8765")
    return Address(host, int(port))


def _socket_path(text: str) -> str:
    if not text.startswith("/") or text.endswith("/") or not text.isprintable():
        raise ValueError("is not a socket's path; write it from /, as in sock:/run/fio/fio.sock")
    path = str(PurePosixPath("/" + text.lstrip("/")))
    if len(path.encode()) > _MAX_SOCKET_BYTES:
        raise ValueError(f"is too long for a socket; use a path of up to {_MAX_SOCKET_BYTES} bytes")
    return path


def _host(text: str) -> str:
    # Left to the resolver, 10.1 would be 10.0.0.1 and 010.0.0.1 would be 8.0.0.1: other machines.
    if ":" in text or re.fullmatch(r"[0-9.]+", text):
        if not re.fullmatch(r"[0-9A-Fa-f:.]+(%[A-Za-z0-9_.-]+)?", text):
            raise ValueError(_COMPLAINT)
        try:
            return str(ipaddress.ip_address(text))
        except ValueError:
            raise ValueError(_COMPLAINT) from None
    if not _HOST_NAME.fullmatch(text.lower()):
        raise ValueError(_COMPLAINT)
    return text.lower()
