"""Generates the Grafana dashboards in json/. Run `python -m dashboards` after a change."""
