---
- name: Find the host's Python
  ansible.builtin.setup:
    gather_subset: [min]
  when: ansible_facts.python is not defined

- name: Survey the domains, volumes and files
  ansible.builtin.command:
    argv: ["{{ ansible_facts.python.executable }}", "-", "{{ iofleet_vms_request | to_json }}"]
    stdin: "{{ lookup('ansible.builtin.file', 'survey.py') }}"
    expand_argument_vars: false
  vars:
    iofleet_vms_request:
      uri: "{{ iofleet_vms_uri }}"
      directory: "{{ iofleet_vms_directory }}"
      image: "{{ iofleet_vms_image if iofleet_vms_image_on_host | bool else '' }}"
      pool: "{{ iofleet_vms_pool }}"
      size: "{{ iofleet_vms_disk_size }}"
      network: "{{ iofleet_vms_network if iofleet_vms_plan and not iofleet_vms_bridge else '' }}"
      names: "{{ iofleet_vms_plan | map(attribute='name') }}"
      volumes: "{{ iofleet_vms_plan | map(attribute='volumes') | flatten }}"
      devices: "{{ iofleet_vms_plan | map(attribute='devices') | flatten }}"
      libvirt_is_optional: "{{ not iofleet_vms_plan or (ansible_check_mode and iofleet_vms_install | bool) }}"
  register: iofleet_vms_survey
  changed_when: false
  check_mode: false

- name: Refuse what is not ours to use
  ansible.builtin.fail:
    msg: "No VM or disk was changed: {{ iofleet_vms_found.refusals | join('. Also, ') }}."
  when: iofleet_vms_found.refusals | length > 0
