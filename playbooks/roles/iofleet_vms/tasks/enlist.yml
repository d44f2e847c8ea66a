---
# add_host runs for only one host of a play, so that one adds the VMs of all.
- name: Add the VMs to iofleet_guests
  ansible.builtin.add_host:
    name: "{{ item.name }}"
    groups: iofleet_guests
    ansible_connection: ssh
    ansible_host: "{{ item.address }}"
    ansible_port: "{{ item.ssh_port }}"
    ansible_user: "{{ item.user }}"
    ansible_ssh_private_key_file: "{{ item.key }}"
    ansible_ssh_common_args: "{{ item.ssh_args }}"
    # By default, VMs with one address behind different hosts would share one SSH connection.
    ansible_control_path: "%(directory)s/{{ (item | to_json | hash('sha256'))[:16] }}"
    iofleet_guest_host: "{{ item.host }}"
    iofleet_guest_targets: "{{ item.targets }}"
    iofleet_guest_labels: "{{ item.labels }}"
    iofleet_guest_boot: "{{ item.boot }}"
    iofleet_fio_server_address: "{{ item.address }}"
    iofleet_fio_server_port: "{{ item.fio_port }}"
  loop: "{{ ansible_play_batch | map('extract', hostvars, 'iofleet_vms_guests') | flatten }}"
  loop_control:
    label: "{{ item.name }}"
  changed_when: false
