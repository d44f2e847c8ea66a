---
- name: Look for the guard
  ansible.builtin.stat:
    path: "{{ iofleet_vms_agent_file }}"
    get_checksum: false
  register: iofleet_vms_agent

# Only check mode goes on without it: the real run installs it first.
- name: Ask the guard about {{ iofleet_vms_guarded | join(', ') }}
  ansible.builtin.command:
    argv: "{{ iofleet_vms_guard + iofleet_vms_guarded }}"
  when: iofleet_vms_agent.stat.exists or not ansible_check_mode
  changed_when: false
  check_mode: false
