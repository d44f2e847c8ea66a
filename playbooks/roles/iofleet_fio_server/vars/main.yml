---
iofleet_fio_server_ipv6: "{{ ':' in iofleet_fio_server_listen_address }}"
iofleet_fio_server_sources: >-
  {{ iofleet_fio_server_allow
     or iofleet_fio_server_route.stdout | default('') | regex_findall(' src ([0-9a-f.:]+)') }}
