"""A client for the protocol that `fio --server` speaks."""
