---
# meta/argument_specs.yml describes each of these.
iofleet_fio_server_port: 8765
iofleet_fio_server_listen_address: "{{ iofleet_fio_server_address }}"
iofleet_fio_server_listen_port: "{{ iofleet_fio_server_port }}"
iofleet_fio_server_allow: []
iofleet_fio_server_zone: ""
iofleet_fio_server_restart: false
