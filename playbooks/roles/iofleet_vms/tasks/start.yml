---
- name: Make the root disk and seed of {{ iofleet_vms_vm.name }}
  ansible.builtin.include_tasks: create_root.yml
  when: iofleet_vms_vm.new_root

- name: Make the volumes of {{ iofleet_vms_vm.name }}
  ansible.builtin.include_tasks: create_volume.yml
  loop: "{{ iofleet_vms_vm.new_volumes }}"
  loop_control:
    loop_var: iofleet_vms_volume

- name: Check the devices at the last moment, for {{ iofleet_vms_vm.name }}
  ansible.builtin.include_tasks: guard.yml
  vars:
    iofleet_vms_guarded: "{{ iofleet_vms_vm.devices }}"
  when: iofleet_vms_vm.devices | length > 0

- name: Write the definition of {{ iofleet_vms_vm.name }}
  ansible.builtin.copy:
    dest: "{{ iofleet_vms_vm.folder }}/domain.xml"
    content: "{{ iofleet_vms_vm.xml }}"
    mode: "0644"

# Before every start, so that it has exactly the disks that were checked.
- name: Define {{ iofleet_vms_vm.name }}
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['define', iofleet_vms_vm.folder ~ '/domain.xml'] }}"
  changed_when: true

# A saved state would bring its own, earlier disks back.
- name: Start {{ iofleet_vms_vm.name }}
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['start', '--force-boot', iofleet_vms_vm.name] }}"
  changed_when: true
