---
- name: Run an agent on every host
  hosts: iofleet_hosts
  become: true
  gather_facts: false
  roles:
    - iofleet_agent
