"""Holds results to their expectations, their baselines and each other."""
