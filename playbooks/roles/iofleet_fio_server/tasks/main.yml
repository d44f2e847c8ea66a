---
- name: Check the benchmark address
  ansible.builtin.assert:
    that:
      - iofleet_fio_server_listen_address is match('([0-9]+[.]){3}[0-9]+$|[0-9A-Fa-f]*:[0-9A-Fa-f:]+$')
      - iofleet_fio_server_listen_address is not match('[0.:]+$')
    fail_msg: >-
      "{{ iofleet_fio_server_listen_address }}" is not one IP address; set iofleet_fio_server_address
      to the guest's address on the benchmark network
    quiet: true

- name: Find the address that the agent dials from
  ansible.builtin.command:
    argv: [ip, -oneline, route, get, "{{ iofleet_fio_server_address }}"]
  delegate_to: "{{ iofleet_guest_host }}"
  when: iofleet_fio_server_allow | length == 0
  register: iofleet_fio_server_route
  changed_when: false
  check_mode: false

- name: Check whom the firewall lets in
  ansible.builtin.assert:
    that:
      - iofleet_fio_server_sources | length > 0
      - iofleet_fio_server_sources | reject('match', '[0-9A-Fa-f.:]+$') | list | length == 0
    fail_msg: >-
      a fio server runs any command for whoever reaches it, so iofleet_fio_server_allow must list
      single IP addresses, not {{ iofleet_fio_server_sources }}
    quiet: true

- name: Install the missing packages
  ansible.builtin.import_tasks: packages.yml

- name: Write the firewall's rules
  ansible.builtin.template:
    src: iofleet-fio-server.nft.j2
    dest: /etc/iofleet-fio-server.nft
    mode: "0644"
    validate: /usr/sbin/nft --check --file %s
  register: iofleet_fio_server_rules

- name: Write the fio server's unit
  ansible.builtin.template:
    src: iofleet-fio-server.service.j2
    dest: /etc/systemd/system/iofleet-fio-server.service
    mode: "0644"
  register: iofleet_fio_server_unit

- name: Start the fio server
  ansible.builtin.systemd_service:
    name: iofleet-fio-server.service
    state: "{{ 'restarted' if iofleet_fio_server_stale else 'started' }}"
    enabled: true
    daemon_reload: "{{ iofleet_fio_server_unit is changed }}"
  # In check mode the unit may not exist.
  when: not (ansible_check_mode and iofleet_fio_server_unit is changed)
  vars:
    iofleet_fio_server_stale: >-
      {{ iofleet_fio_server_rules is changed or iofleet_fio_server_unit is changed
         or iofleet_fio_server_restart | bool or 'firewall' in iofleet_fio_server_survey.stdout_lines }}

# By its process, since another fio server may hold the port.
- name: Wait for the fio server to listen
  ansible.builtin.shell: |
    for _ in $(seq 20); do
      pid=$(systemctl show --property MainPID --value iofleet-fio-server.service)
      case $(ss -Hltnp sport = :{{ iofleet_fio_server_listen_port | int }}) in *"pid=$pid,"*) exit 0 ;; esac
      sleep 1
    done
    echo "it doesn't listen; check that the guest has its address, and that the port is free. Its log ends:" >&2
    journalctl --unit iofleet-fio-server.service --lines 8 --output cat >&2
    exit 1
  when: not ansible_check_mode
  changed_when: false
