"""Makes a campaign of the result files that were read."""
