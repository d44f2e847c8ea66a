"""Results as text for people and pipelines."""
