"""Samples in, result documents out."""
