"""Ceph's RBD images: as targets of their own, and beneath the paths that they are attached to."""
