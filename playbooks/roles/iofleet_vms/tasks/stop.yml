---
- name: Ask the VMs to shut down
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['shutdown', iofleet_vms_found.domains[item].uuid] }}"
  loop: "{{ iofleet_vms_stopping }}"
  when: iofleet_vms_found.domains[item].state == 'running'
  changed_when: true

- name: Wait for them
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['list', '--name'] }}"
  register: iofleet_vms_active
  until: >-
    iofleet_vms_active.stdout_lines | intersect(iofleet_vms_stopping) | length == 0
    or iofleet_vms_active.attempts * 2 > iofleet_vms_shutdown_timeout_s | int
  retries: "{{ iofleet_vms_shutdown_timeout_s | int + 1 }}"
  delay: 2
  changed_when: false

- name: Switch off those that didn't
  ansible.builtin.import_tasks: switch_off.yml
  vars:
    iofleet_vms_running: "{{ iofleet_vms_stopping | intersect(iofleet_vms_active.stdout_lines) }}"
