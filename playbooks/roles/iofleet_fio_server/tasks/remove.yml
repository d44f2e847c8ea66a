---
- name: Find the fio server's files
  ansible.builtin.find:
    paths: [/etc, /etc/systemd/system]
    patterns: [iofleet-fio-server.nft, iofleet-fio-server.service]
  register: iofleet_fio_server_files

- name: Stop the fio server, which takes its firewall with it
  ansible.builtin.systemd_service:
    name: iofleet-fio-server.service
    state: stopped
    enabled: false
  when: iofleet_fio_server_files.files | selectattr('path', 'search', '[.]service$') | list | length > 0

- name: Remove the fio server's files
  ansible.builtin.shell: |
    rm -f /etc/iofleet-fio-server.nft /etc/systemd/system/iofleet-fio-server.service || exit
    systemctl reset-failed iofleet-fio-server.service
    systemctl daemon-reload
  when: iofleet_fio_server_files.matched > 0
  changed_when: true
