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
# SELinux lets the system's virtlogd write under /var/log/libvirt, but not beside the images.
iofleet_vms_console: >-
  {{ iofleet_vms_directory ~ '/vm-@NAME@/console.log' if '/session' in iofleet_vms_uri
     else '/var/log/libvirt/qemu/@NAME@-console.log' }}
# From Red Hat 9 on, each driver has a daemon of its own, and libvirtd conflicts with them.
iofleet_vms_units: >-
  {{ ['virtqemud', 'virtnetworkd', 'virtstoraged', 'virtsecretd', 'virtnodedevd', 'virtnwfilterd', 'virtinterfaced']
     | product(['.socket']) | map('join') | list
     if ansible_facts.os_family == 'RedHat' and ansible_facts.distribution_major_version | int >= 9
     else ['libvirtd.service'] }}
