"""Agents on other hosts, started over ssh for the length of one command."""
