---
- name: Remove the VMs and volumes that the plan doesn't have
  vars:
    iofleet_vms_names: "{{ iofleet_vms_plan | map(attribute='name') }}"
    iofleet_vms_surplus: "{{ iofleet_vms_found.domains | reject('in', iofleet_vms_names) }}"
  block:
    - name: Say what goes
      ansible.builtin.debug:
        msg: "{{ item }} is removed"
      loop: "{{ iofleet_vms_surplus + iofleet_vms_found.surplus_volumes | map(attribute='name') }}"
      changed_when: true

    - name: Stop the VMs that go
      ansible.builtin.import_tasks: switch_off.yml
      vars:
        iofleet_vms_running: "{{ iofleet_vms_surplus }}"

    - name: Undefine them
      ansible.builtin.command:
        argv: "{{ iofleet_vms_virsh + ['undefine', '--managed-save', '--snapshots-metadata', iofleet_vms_found.domains[item].uuid] }}"
      loop: "{{ iofleet_vms_surplus }}"
      changed_when: true

    - name: Delete their consoles' logs
      ansible.builtin.file:
        path: "{{ iofleet_vms_console | replace('@NAME@', item) }}"
        state: absent
      loop: "{{ iofleet_vms_surplus }}"

    - name: Delete the volumes
      ansible.builtin.command:
        argv: "{{ iofleet_vms_virsh + ['vol-delete', '--pool', item.pool, '--vol', item.name] }}"
        expand_argument_vars: false
      loop: "{{ iofleet_vms_found.surplus_volumes }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: true

    - name: Delete their records and folders
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: >-
        {{ iofleet_vms_found.surplus_volumes | map(attribute='record') + iofleet_vms_found.void_records
           + [iofleet_vms_directory ~ '/vm-'] | product(iofleet_vms_found.folders | reject('in', iofleet_vms_names)) | map('join') }}
