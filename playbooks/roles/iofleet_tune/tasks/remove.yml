---
- name: Look for the earlier values
  ansible.builtin.stat:
    path: /run/iofleet-tuning/record.json
    get_checksum: false
  register: iofleet_tune_record

- name: Put them back
  ansible.builtin.include_tasks: change.yml
  vars:
    iofleet_tune_arguments: [--restore]
  when: iofleet_tune_record.stat.exists

- name: Remove the link to the bound drives, which a reboot leaves behind
  ansible.builtin.file:
    path: /var/lib/iofleet/vfio.json
    state: absent
