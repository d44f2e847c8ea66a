---
- name: Run a fio server in every guest
  hosts: iofleet_guests
  become: true
  gather_facts: false
  roles:
    - iofleet_fio_server
