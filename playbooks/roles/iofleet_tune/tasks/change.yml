---
- name: Install the agent, which holds the guard
  ansible.builtin.include_role:
    name: iofleet_agent
    tasks_from: install

- name: See whether check mode has an agent to ask
  ansible.builtin.stat:
    path: "{{ iofleet_tune_agent }}"
    get_checksum: false
  register: iofleet_tune_installed
  when: ansible_check_mode

- name: Say that it has none
  ansible.builtin.debug:
    msg: The tuning was not checked, since the agent is not installed yet. Run agent.yml first.
  when: ansible_check_mode and not iofleet_tune_installed.stat.exists
  changed_when: true

- name: Check the settings, and then change them
  ansible.builtin.command:
    argv: >-
      {{ [iofleet_agent_python | default('/usr/bin/python3'), iofleet_tune_agent, 'tune']
         + iofleet_tune_arguments + (['--dry-run'] if ansible_check_mode else []) }}
  register: iofleet_tune_run
  when: not ansible_check_mode or iofleet_tune_installed.stat.exists
  # A play's own `check_mode: true` doesn't set ansible_check_mode, so there would be no --dry-run.
  check_mode: "{{ false if ansible_check_mode else omit }}"
  changed_when: iofleet_tune_run.rc == 0 and (iofleet_tune_run.stdout | from_json).changes | length > 0

- name: List the changes
  ansible.builtin.debug:
    msg: "{{ iofleet_tune_outcome.changes + iofleet_tune_outcome.notes }}"
  when: iofleet_tune_run is not skipped and (iofleet_tune_outcome.changes + iofleet_tune_outcome.notes) | length > 0
