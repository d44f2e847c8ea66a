"""Runs the commands that a host's owner offers by name, and sees to it that they are undone."""
