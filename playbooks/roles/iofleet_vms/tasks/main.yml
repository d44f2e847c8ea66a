---
- name: Plan the VMs
  ansible.builtin.import_tasks: plan.yml

- name: Make the VMs
  ansible.builtin.include_tasks: provide.yml
  when: iofleet_vms_plan | length > 0

- name: Remove the VMs of a host that is to have none
  ansible.builtin.include_tasks: remove.yml
  when: iofleet_vms_plan | length == 0 and iofleet_vms_count is not none

- name: Add the VMs to the inventory
  ansible.builtin.import_tasks: enlist.yml
