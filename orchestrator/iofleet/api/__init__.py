"""The HTTP application that carries each feature's routes."""
