"""What a user asks for: the spec, its parser and the presets."""
