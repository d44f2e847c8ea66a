"""A campaign's rows as one zip file."""
