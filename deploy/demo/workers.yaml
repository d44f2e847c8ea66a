host: demo
cluster: demo
node_exporter: node-exporter:9100
workers:
  - name: vm1
    server: sock:/sockets/fio1.sock
    labels: {role: vm}
    targets:
      - {path: /scratch/vm1.dat, size: 128MiB, writable: true}
  - name: vm2
    server: sock:/sockets/fio2.sock
    labels: {role: vm}
    targets:
      - {path: /scratch/vm2.dat, size: 128MiB, writable: true}
