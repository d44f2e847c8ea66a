"""The REST routes. Each reads a request, and calls the engine or the store."""
