---
- name: Make the VMs on every host
  hosts: iofleet_hosts
  become: "{{ iofleet_vms_become | default(true) }}"
  gather_facts: false
  roles:
    - iofleet_vms

- name: Wait for the VMs
  hosts: iofleet_guests
  gather_facts: false
  tasks:
    # The inventory may list guests of its own in this group.
    - name: Wait for those that the role made
      ansible.builtin.import_role:
        name: iofleet_vms
        tasks_from: await
      when: iofleet_guest_boot is defined
