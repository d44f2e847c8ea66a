---
- name: Stop and remove {{ iofleet_agent_unwanted_units | join(' and ') }}
  ansible.builtin.shell: |
    set -e
    for unit in {{ iofleet_agent_unwanted_units | join(' ') }}; do
      systemctl disable --now --no-reload "$unit"
      systemctl reset-failed "$unit" 2>/dev/null || true
      rm "/etc/systemd/system/$unit"
    done
    systemctl daemon-reload
  changed_when: true
