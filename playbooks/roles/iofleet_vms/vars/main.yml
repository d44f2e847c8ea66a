---
iofleet_vms_virsh: [virsh, --quiet, "--connect={{ iofleet_vms_uri }}"]
iofleet_vms_guard: >-
  {{ [ansible_facts.python.executable, iofleet_vms_agent_file, 'guard']
     + (['--destroy-existing-data'] if iofleet_vms_destroy_existing_data | bool else []) }}
iofleet_vms_packages:
  Debian: [libvirt-daemon-system, libvirt-clients, qemu-system-x86, qemu-utils, dnsmasq-base, xorriso]
  RedHat: [libvirt, qemu-kvm, qemu-img, xorriso]
iofleet_vms_seed_files: [meta-data, user-data, network-config]
iofleet_vms_base: "{{ iofleet_vms_directory }}/base-{{ iofleet_vms_image_file.stat.checksum }}.qcow2"
iofleet_vms_found: "{{ iofleet_vms_survey.stdout | from_json }}"
