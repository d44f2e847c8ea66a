"""SPDK: its perf tool as a driver, and its plugins for the local fio driver."""
