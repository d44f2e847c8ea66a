---
- name: Make the role's folder
  ansible.builtin.file:
    path: "{{ iofleet_vms_directory }}"
    state: directory
    mode: "0755"

- name: Mark it as ours
  ansible.builtin.copy:
    dest: "{{ iofleet_vms_directory }}/iofleet-vms"
    content: "iofleet made this folder. Its teardown removes vm-*, base-* and what volume-* record.\n"
    mode: "0644"

- name: Send the image to the host
  ansible.builtin.copy:
    src: "{{ iofleet_vms_image_file.stat.path }}"
    dest: "{{ iofleet_vms_base }}.sent"
    mode: "0600"
  when: not iofleet_vms_image_on_host | bool

# An image on the host is copied too: libvirt changes the owner and label of a backing file.
- name: Convert it
  ansible.builtin.command:
    argv:
      - qemu-img
      - convert
      - -Oqcow2
      - "{{ iofleet_vms_image_file.stat.path if iofleet_vms_image_on_host | bool else iofleet_vms_base ~ '.sent' }}"
      - "{{ iofleet_vms_base }}.part"
    expand_argument_vars: false
  changed_when: true

- name: Give the whole copy its name
  ansible.builtin.command:
    argv: [mv, "{{ iofleet_vms_base }}.part", "{{ iofleet_vms_base }}"]
    creates: "{{ iofleet_vms_base }}"

- name: Remove what was sent
  ansible.builtin.file:
    path: "{{ iofleet_vms_base }}.sent"
    state: absent
