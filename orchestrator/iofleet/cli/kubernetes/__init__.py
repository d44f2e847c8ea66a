"""The manifests that `iofleet k8s` prints."""
