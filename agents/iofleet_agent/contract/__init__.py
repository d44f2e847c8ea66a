"""What the agent and the orchestrator agree on. Nothing here does I/O."""

VERSION = "0.1.0"
