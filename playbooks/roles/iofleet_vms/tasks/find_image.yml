---
- name: Read the image on the host
  ansible.builtin.stat:
    path: "{{ iofleet_vms_image }}"
    follow: true
  register: iofleet_vms_image_there
  when: iofleet_vms_image_on_host | bool

- name: Read the image here
  ansible.builtin.stat:
    path: "{{ iofleet_vms_image }}"
    follow: true
  delegate_to: localhost
  become: false
  vars:
    ansible_become: false
  register: iofleet_vms_image_here
  when: not iofleet_vms_image_on_host | bool

- name: Keep its checksum
  ansible.builtin.set_fact:
    iofleet_vms_image_file: "{{ iofleet_vms_image_there if iofleet_vms_image_on_host | bool else iofleet_vms_image_here }}"

- name: Refuse a missing image
  ansible.builtin.fail:
    msg: >-
      iofleet_vms_image "{{ iofleet_vms_image }}" must be the absolute path of a readable file on
      {{ 'the host' if iofleet_vms_image_on_host | bool else 'the machine that runs Ansible' }}.
  when: iofleet_vms_image_file.stat.checksum is not defined or iofleet_vms_image_file.stat.path is not abs
