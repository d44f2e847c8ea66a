"""Records the host while a campaign runs. It only reads, below a `root` that tests replace."""
