---
- name: Install what the VMs need
  ansible.builtin.include_tasks: install.yml
  when: iofleet_vms_install | bool

- name: Survey the host
  ansible.builtin.import_tasks: survey.yml

- name: Check the devices that no VM of ours holds
  ansible.builtin.include_tasks: guard.yml
  vars:
    iofleet_vms_guarded: "{{ iofleet_vms_plan | map(attribute='devices') | flatten | reject('in', iofleet_vms_found.held_devices) }}"
  when: iofleet_vms_guarded | length > 0

- name: Identify the base image
  ansible.builtin.import_tasks: find_image.yml

- name: Work out what to change
  ansible.builtin.set_fact:
    iofleet_vms_changes: "{{ lookup('ansible.builtin.template', 'changes.json.j2') | from_json }}"

- name: Say what changes
  ansible.builtin.debug:
    msg: >-
      {{ item.name }} {{ iofleet_vms_wording[item.action] }}{{
      ', with the new, empty volumes ' ~ item.new_volumes | join(', ') if item.new_volumes else '' }}
  vars:
    iofleet_vms_wording:
      create: is created
      rebuild: gets a fresh root disk, as its image or seed changed, and needs fio-server.yml again
      restart: restarts to take its settings
      start: was off, and starts
  loop: "{{ iofleet_vms_changes }}"
  loop_control:
    label: "{{ item.name }}"
  changed_when: true

- name: Keep a copy of the base image
  ansible.builtin.include_tasks: copy_image.yml
  when: not ansible_check_mode and iofleet_vms_base not in iofleet_vms_found.bases

# All stop before any starts, since a device may pass from one VM to another.
- name: Stop the VMs that change
  ansible.builtin.include_tasks: stop.yml
  vars:
    iofleet_vms_stopping: "{{ iofleet_vms_changes | selectattr('action', 'in', ['restart', 'rebuild']) | map(attribute='name') }}"
  when: not ansible_check_mode and iofleet_vms_stopping | length > 0

- name: Remove what is no longer planned
  ansible.builtin.import_tasks: prune.yml

- name: Start the network
  ansible.builtin.command:
    argv: "{{ iofleet_vms_virsh + ['net-start', '--network', iofleet_vms_network] }}"
  when: iofleet_vms_found.network_is_down
  changed_when: true

- name: Bring up the VMs that change
  ansible.builtin.include_tasks: start.yml
  loop: "{{ [] if ansible_check_mode else iofleet_vms_changes }}"
  loop_control:
    loop_var: iofleet_vms_vm
    label: "{{ iofleet_vms_vm.name }}"

- name: Remove the copies of earlier images
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ iofleet_vms_found.bases | reject('eq', iofleet_vms_base) }}"

- name: Make the folder of workers
  ansible.builtin.file:
    path: "{{ iofleet_vms_workers_directory }}"
    state: directory
    mode: "0755"

- name: List the VMs as workers
  ansible.builtin.copy:
    dest: "{{ iofleet_vms_workers_directory }}/vms.json"
    content: "{{ iofleet_vms_plan | map(attribute='worker') | to_nice_json }}\n"
    mode: "0644"

- name: Work out how to reach the VMs
  ansible.builtin.set_fact:
    iofleet_vms_guests: "{{ lookup('ansible.builtin.template', 'guests.json.j2') | from_json }}"
