"""What Prometheus reads: live metrics, and where the hosts' node_exporters are."""
