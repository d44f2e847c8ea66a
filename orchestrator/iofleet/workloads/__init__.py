"""Specs made from other tools' job files."""
