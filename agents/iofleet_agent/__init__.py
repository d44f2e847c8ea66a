"""The iofleet agent: drives the load generators of one host. Runs on Python 3.9 and later."""
