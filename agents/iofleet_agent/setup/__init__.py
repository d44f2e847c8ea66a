"""The subcommands that look at a host's drives and prepare them, for people and for playbooks."""
