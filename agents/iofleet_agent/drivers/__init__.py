"""Load generators behind one interface: an assignment in, samples out."""
