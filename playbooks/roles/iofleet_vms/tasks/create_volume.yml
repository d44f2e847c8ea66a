---
# It fails if the name is taken. The record comes after it, so that none claims another's volume.
- name: Create {{ iofleet_vms_volume }}
  ansible.builtin.command:
    argv: >-
      {{ iofleet_vms_virsh + ['vol-create-as', '--pool', iofleet_vms_pool, '--name', iofleet_vms_volume,
         '--capacity', iofleet_vms_disk_size, '--allocation', iofleet_vms_disk_size, '--format', 'raw'] }}
    expand_argument_vars: false
  changed_when: true

- name: Read its key
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['vol-key', '--pool', iofleet_vms_pool, '--vol', iofleet_vms_volume] }}"
    expand_argument_vars: false
  register: iofleet_vms_key
  changed_when: false

# A file's key is only its path.
- name: Read its inode and birth time
  ansible.builtin.command:
    argv: [stat, "--format=%n:%i:%.9W", "{{ iofleet_vms_key.stdout | trim }}"]
    expand_argument_vars: false
  environment:
    LC_ALL: C
  register: iofleet_vms_inode
  when: iofleet_vms_key.stdout is abs
  changed_when: false

- name: Record it as ours
  ansible.builtin.copy:
    dest: "{{ iofleet_vms_directory }}/volume-{{ iofleet_vms_volume }}.json"
    content: "{{ iofleet_vms_record | to_nice_json }}\n"
    mode: "0644"
  vars:
    iofleet_vms_record:
      pool: "{{ iofleet_vms_pool }}"
      name: "{{ iofleet_vms_volume }}"
      size: "{{ iofleet_vms_disk_size }}"
      identity: "{{ iofleet_vms_inode.stdout | default(iofleet_vms_key.stdout) | trim }}"
