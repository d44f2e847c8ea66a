---
- name: Clear the VM's folder
  ansible.builtin.file:
    path: "{{ iofleet_vms_vm.folder }}"
    state: "{{ item }}"
    mode: "0755"
  loop: [absent, directory]

- name: Lay the root disk over the base image
  ansible.builtin.command:
    argv: "{{ item }}"
  loop:
    - [qemu-img, create, -fqcow2, -Fqcow2, -b, "{{ iofleet_vms_base }}", "{{ iofleet_vms_vm.folder }}/root.qcow2"]
    - [qemu-img, resize, "{{ iofleet_vms_vm.folder }}/root.qcow2", "+{{ iofleet_vms_root_extra_gib | int }}G"]
  loop_control:
    label: "{{ item[1] }}"
  changed_when: true

- name: Write the seed's files
  ansible.builtin.copy:
    dest: "{{ iofleet_vms_vm.folder }}/{{ item }}"
    content: "{{ iofleet_vms_vm.seed[item] }}"
    mode: "0644"
  loop: "{{ iofleet_vms_vm.seed | list }}"

- name: Pack the seed
  ansible.builtin.command:
    argv: "{{ ['xorriso', '-as', 'mkisofs', '-o', 'seed.iso', '-V', 'cidata', '-J', '-r'] + iofleet_vms_seed_files }}"
    chdir: "{{ iofleet_vms_vm.folder }}"
    creates: "{{ iofleet_vms_vm.folder }}/seed.iso"
  when: iofleet_vms_cloud_init | bool

- name: Record what the root disk was made from
  ansible.builtin.copy:
    dest: "{{ iofleet_vms_vm.folder }}/build"
    content: "{{ iofleet_vms_vm.build }}"
    mode: "0644"
