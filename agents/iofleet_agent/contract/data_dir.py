"""Where iofleet keeps its state."""

from __future__ import annotations

import os
from pathlib import Path

# In a data folder: the URL of the orchestrator that runs on it, and a token for agents beside it.
ADDRESS_FILE = "address"
AGENT_TOKEN_FILE = "agent.token"


def default_data_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/iofleet")
    # The XDG specification has a relative path ignored.
    data_home = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data_home if data_home.is_absolute() else Path.home() / ".local/share") / "iofleet"
