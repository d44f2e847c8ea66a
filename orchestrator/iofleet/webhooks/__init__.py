"""Calls to other systems when a campaign ends."""
