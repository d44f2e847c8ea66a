"""Admits campaigns, schedules their steps, takes in samples and closes the steps."""
