"""The typed nouns that every layer shares: spec, campaign, step and result."""
