"""Wiring and settings: one running orchestrator."""
