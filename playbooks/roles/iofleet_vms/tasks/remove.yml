---
- name: Plan no VMs
  ansible.builtin.set_fact:
    iofleet_vms_plan: []

- name: Survey the host
  ansible.builtin.import_tasks: survey.yml

- name: Withdraw the VMs as workers
  ansible.builtin.file:
    path: "{{ iofleet_vms_workers_directory }}/vms.json"
    state: absent
  register: iofleet_vms_withdrawn

- name: Remove the VMs and their volumes
  ansible.builtin.import_tasks: prune.yml

- name: Remove the image's copies and the folder's mark
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ iofleet_vms_found.bases + [iofleet_vms_directory ~ '/iofleet-vms'] }}"
  when: iofleet_vms_found.marked

- name: Remove the folders, unless they hold something else
  ansible.builtin.command:
    argv: [find, "{{ item.path }}", -maxdepth, "0", -type, d, -empty, -delete, -print]
  loop:
    - {path: "{{ iofleet_vms_directory }}", used: "{{ iofleet_vms_found.marked }}"}
    - {path: "{{ iofleet_vms_workers_directory }}", used: "{{ iofleet_vms_withdrawn is changed }}"}
  when: item.used
  register: iofleet_vms_emptied
  changed_when: iofleet_vms_emptied.stdout | length > 0
  # A mount point stays.
  failed_when: false
