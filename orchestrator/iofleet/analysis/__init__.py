"""From samples to numbers. Nothing here does I/O."""
