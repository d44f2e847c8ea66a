apiVersion: 1
providers:
  - name: iofleet
    folder: iofleet
    type: file
    options:
      path: /var/lib/grafana/dashboards
