"""Campaigns made from other tools' result files."""
