"""Commands that measure iofleet itself. docs/performance.md has their figures."""
