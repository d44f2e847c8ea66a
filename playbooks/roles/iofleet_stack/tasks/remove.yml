---
- name: Look for an array of ours
  ansible.builtin.stat:
    path: /var/lib/iofleet/stack.json
    get_checksum: false
  register: iofleet_stack_record

- name: Take it down
  ansible.builtin.include_tasks: change.yml
  vars:
    iofleet_stack_arguments: [none]
  when: iofleet_stack_record.stat.exists and iofleet_stack_confirmed | length > 0

- name: Say that it stays
  ansible.builtin.debug:
    msg: The array and its data stay. To take it down, list its drives in iofleet_stack_destroy_data_on.
  when: iofleet_stack_record.stat.exists and iofleet_stack_confirmed | length == 0

- name: Forget which drives need no scan
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - /var/lib/iofleet/raw-drives.json
    - /run/iofleet-released-drives.json

- name: Withdraw the stack's workers
  ansible.builtin.file:
    path: "{{ iofleet_stack_workers_file }}"
    state: absent
