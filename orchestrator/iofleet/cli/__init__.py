"""The iofleet command."""
