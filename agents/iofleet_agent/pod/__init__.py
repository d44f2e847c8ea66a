"""The agent in a Kubernetes pod."""
