"""All SQL: what is written to PostgreSQL, and what is asked of it."""
