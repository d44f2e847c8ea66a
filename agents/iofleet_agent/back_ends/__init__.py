"""The storage systems that an agent can ask about themselves. All of it only reads."""
