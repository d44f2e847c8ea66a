"""Hosts, their workers, and the work handed to their agents."""
