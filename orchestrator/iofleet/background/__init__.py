"""Slow or retried work, as short idempotent Procrastinate jobs."""
