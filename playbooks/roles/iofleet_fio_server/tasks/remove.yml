---
- name: Find the fio server's files
  ansible.builtin.find:
    paths: [/etc, /etc/systemd/system]
    patterns: [iofleet-fio-server.nft, iofleet-fio-server.service]
  register: iofleet_fio_server_files

# Its firewall goes with it, so nothing is removed unless it has stopped.
- name: Stop and remove the fio server
  ansible.builtin.shell: |
    set -e
    unit=iofleet-fio-server.service
    if [ -e /etc/systemd/system/$unit ]; then systemctl disable --now --no-reload $unit; fi
    systemctl reset-failed $unit 2>/dev/null || true
    rm -f /etc/iofleet-fio-server.nft /etc/systemd/system/$unit
    systemctl daemon-reload
  when: iofleet_fio_server_files.matched > 0
  changed_when: true
