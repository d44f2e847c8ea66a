"""One campaign against another: baselines, the gate's statistics and its outputs."""
