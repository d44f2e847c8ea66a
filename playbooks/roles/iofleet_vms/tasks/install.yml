---
- name: Find the host's family
  ansible.builtin.setup:
    gather_subset: [min]

- name: Refuse an unknown family
  ansible.builtin.fail:
    msg: Install libvirt, QEMU and xorriso on this {{ ansible_facts.os_family }} host, and set iofleet_vms_install to false.
  when: ansible_facts.os_family not in iofleet_vms_packages

# It fails without python3-apt, which the apt module then installs.
- name: List the installed packages
  ansible.builtin.package_facts:
  failed_when: false

# Only when one is missing, since a lab may have no way to its mirrors.
- name: Install libvirt and QEMU
  when: iofleet_vms_packages[ansible_facts.os_family] is not subset(ansible_facts.packages | default({}) | list)
  block:
    - name: Install them with apt
      ansible.builtin.apt:
        name: "{{ iofleet_vms_packages.Debian }}"
        cache_valid_time: 3600
      when: ansible_facts.os_family == 'Debian'

    - name: Install them with dnf
      ansible.builtin.dnf:
        name: "{{ iofleet_vms_packages.RedHat }}"
      when: ansible_facts.os_family == 'RedHat'

# A host whose libvirt answers keeps the daemons that it has, of either kind.
- name: Ask whether libvirt answers
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['uri'] }}"
  register: iofleet_vms_answer
  changed_when: false
  failed_when: false

- name: Start libvirt
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: started
    enabled: true
  loop: "{{ iofleet_vms_units }}"
  when: not ansible_check_mode and iofleet_vms_answer.rc != 0

- name: Install the agent, for its guard
  ansible.builtin.include_role:
    name: iofleet_agent
    tasks_from: install
  when: iofleet_vms_devices | length > 0
