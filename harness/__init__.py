"""Starts the product, simulates fleets and opens pages, for the tests and benchmarks alike."""
