"""Turns fio job files and Iometer configurations into specs."""
