---
- name: Make the VMs
  ansible.builtin.import_playbook: vms.yml

- name: Run the fio servers
  ansible.builtin.import_playbook: fio-server.yml

- name: Run the agents
  ansible.builtin.import_playbook: agent.yml
