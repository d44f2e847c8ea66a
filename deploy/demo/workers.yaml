host: demo
cluster: demo
node_exporter: node-exporter:9100
workers:
  - name: vm1
    server: fio1:8765
    labels: {role: vm}
    targets:
      - {path: /scratch/vm1.dat, size: 128MiB, writable: true}
  - name: vm2
    server: fio2:8765
    labels: {role: vm}
    targets:
      - {path: /scratch/vm2.dat, size: 128MiB, writable: true}
