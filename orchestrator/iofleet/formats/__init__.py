"""Readers of other tools' result files. Nothing here does I/O."""
