"""Tells other systems that a campaign has ended."""
