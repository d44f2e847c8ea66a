---
- name: Install the agent
  ansible.builtin.import_tasks: install.yml
