"""The iofleet orchestrator and its command line."""
