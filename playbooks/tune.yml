---
- name: Tune every host until its next reboot
  hosts: iofleet_hosts
  become: true
  gather_facts: false
  roles:
    - iofleet_tune
