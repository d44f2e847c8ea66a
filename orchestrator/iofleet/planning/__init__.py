"""From a spec and a fleet to steps and jobs. Nothing here does I/O."""
