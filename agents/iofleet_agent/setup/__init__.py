"""The subcommands that inspect a host's drives and prepare them, for people and for playbooks."""
