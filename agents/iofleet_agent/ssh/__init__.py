"""The agent that `iofleet run` starts over ssh, for the length of one command."""
