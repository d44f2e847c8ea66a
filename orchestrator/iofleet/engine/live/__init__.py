"""What a running campaign is doing now."""
