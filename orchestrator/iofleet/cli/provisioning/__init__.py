"""Runs the playbooks for `iofleet provision`."""
