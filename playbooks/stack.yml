---
- name: Build a storage stack on every host, and offer it to the agent
  hosts: iofleet_hosts
  become: true
  gather_facts: false
  tasks:
    # The agent's role needs it last, when the drives have been overwritten already.
    - name: Reach the orchestrator
      ansible.builtin.include_role:
        name: iofleet_agent
        tasks_from: reach

    - name: Build the stack
      ansible.builtin.import_role:
        name: iofleet_stack

    - name: Run the agent
      ansible.builtin.import_role:
        name: iofleet_agent
