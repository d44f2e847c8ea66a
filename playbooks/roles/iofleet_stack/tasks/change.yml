---
- name: Install the agent, which holds the guard
  ansible.builtin.include_role:
    name: iofleet_agent
    tasks_from: install

- name: See whether check mode has an agent to ask
  ansible.builtin.stat:
    path: "{{ iofleet_stack_agent }}"
    get_checksum: false
  register: iofleet_stack_installed
  when: ansible_check_mode

- name: Say that it has none
  ansible.builtin.debug:
    msg: The drives were not checked, since the agent is not installed yet. Run agent.yml first.
  when: ansible_check_mode and not iofleet_stack_installed.stat.exists
  changed_when: true

# Exit code 3 says that the guard passed the drives, but packages are missing and nothing was changed.
- name: Put the drives through the guard, and then change the stack
  ansible.builtin.command:
    argv: "{{ iofleet_stack_command }}"
  register: iofleet_stack_first
  when: not ansible_check_mode or iofleet_stack_installed.stat.exists
  # A play's own `check_mode: true` doesn't set ansible_check_mode, so there would be no --dry-run.
  check_mode: "{{ false if ansible_check_mode else omit }}"
  changed_when: iofleet_stack_first.rc == 0 and (iofleet_stack_first.stdout | from_json).changes | length > 0
  failed_when: iofleet_stack_first.rc not in [0, 3]

- name: Install the missing packages
  ansible.builtin.package:
    name: "{{ (iofleet_stack_first.stdout | from_json).missing_packages }}"
    update_cache: true
  when: iofleet_stack_first.rc | default(0) == 3

- name: Change the stack, now that they are there
  ansible.builtin.command:
    argv: "{{ iofleet_stack_command }}"
  register: iofleet_stack_again
  when: iofleet_stack_first.rc | default(0) == 3 and not ansible_check_mode
  changed_when: true

- name: List the changes
  ansible.builtin.debug:
    msg: "{{ iofleet_stack_outcome.changes }}"
  when: iofleet_stack_first is changed or iofleet_stack_again is changed
