---
- name: Stop the agents, so that no load runs on what goes next
  hosts: iofleet_hosts
  become: true
  gather_facts: false
  tasks:
    - name: Retire the agent
      ansible.builtin.import_role:
        name: iofleet_agent
        tasks_from: retire

# These are the inventory's own guests. A VM of ours takes its server with it.
- name: Remove the fio servers
  hosts: iofleet_guests
  become: true
  gather_facts: false
  tasks:
    - name: Remove the fio server
      ansible.builtin.import_role:
        name: iofleet_fio_server
        tasks_from: remove

- name: Clear the hosts
  hosts: iofleet_hosts
  become: true
  gather_facts: false
  tasks:
    - name: Remove the VMs
      ansible.builtin.import_role:
        name: iofleet_vms
        tasks_from: remove
      become: "{{ iofleet_vms_become | default(true) }}"

    - name: Undo the tuning
      ansible.builtin.import_role:
        name: iofleet_tune
        tasks_from: remove

    - name: Remove the stack, if that is confirmed
      ansible.builtin.import_role:
        name: iofleet_stack
        tasks_from: remove

    # Last, since the roles above use its guard.
    - name: Remove the agent's files
      ansible.builtin.import_role:
        name: iofleet_agent
        tasks_from: remove
