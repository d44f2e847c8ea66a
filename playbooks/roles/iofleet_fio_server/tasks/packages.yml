---
# A guest that has them all needs no repository.
- name: See what the guest lacks
  ansible.builtin.shell: |
    PATH=$PATH:/usr/sbin:/sbin
    for program in apt-get fio nft ss wipefs filefrag; do
      command -v $program >/dev/null || echo $program
    done
    nft list table inet iofleet_fio >/dev/null 2>&1 || echo firewall
  register: iofleet_fio_server_survey
  changed_when: false
  check_mode: false

- name: Install what it lacks
  when: iofleet_fio_server_missing | length > 0
  vars:
    iofleet_fio_server_on_debian: "{{ 'apt-get' not in iofleet_fio_server_survey.stdout_lines }}"
    iofleet_fio_server_packages:
      fio: fio
      nft: nftables
      ss: "{{ 'iproute2' if iofleet_fio_server_on_debian else 'iproute' }}"
      wipefs: util-linux
      filefrag: e2fsprogs
    iofleet_fio_server_missing: >-
      {{ iofleet_fio_server_survey.stdout_lines | select('in', iofleet_fio_server_packages)
         | map('extract', iofleet_fio_server_packages) | list }}
  block:
    - name: Install packages with apt
      ansible.builtin.apt:
        name: "{{ iofleet_fio_server_missing }}"
        update_cache: true
        install_recommends: false
        # Debian's fio comes with a server of its own, open to all.
        policy_rc_d: 101
      when: iofleet_fio_server_on_debian

    - name: Install packages with dnf
      ansible.builtin.dnf:
        name: "{{ iofleet_fio_server_missing }}"
      when: not iofleet_fio_server_on_debian

- name: Complete fio
  ansible.builtin.include_role:
    name: iofleet_agent
    tasks_from: libaio
  # The survey lists what is missing.
  when: "'apt-get' in iofleet_fio_server_survey.stdout_lines"
