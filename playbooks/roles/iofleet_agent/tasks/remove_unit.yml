---
- name: Stop {{ iofleet_agent_unit_name }}
  ansible.builtin.systemd_service:
    name: "{{ iofleet_agent_unit_name }}"
    state: stopped
    enabled: false

- name: Remove {{ iofleet_agent_unit_name }}
  ansible.builtin.shell: |
    rm /etc/systemd/system/{{ iofleet_agent_unit_name }} || exit
    systemctl reset-failed {{ iofleet_agent_unit_name }}
    systemctl daemon-reload
  changed_when: true
