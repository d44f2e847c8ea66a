---
- name: Switch the VMs off
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['destroy', iofleet_vms_found.domains[item].uuid] }}"
  environment:
    LC_ALL: C
  loop: "{{ iofleet_vms_running }}"
  register: iofleet_vms_destroyed
  changed_when: true
  failed_when: iofleet_vms_destroyed.rc != 0 and 'not running' not in iofleet_vms_destroyed.stderr
