---
# meta/argument_specs.yml describes each of these.
iofleet_vms_count: null
iofleet_vms_name_prefix: "{{ inventory_hostname | regex_replace('[^A-Za-z0-9]', '-') }}-vm"
iofleet_vms_vcpus: 4
iofleet_vms_memory_mib: 1024
iofleet_vms_pin_cpus: []
iofleet_vms_labels: {role: vm}

iofleet_vms_image: ""
iofleet_vms_image_on_host: false
iofleet_vms_root_extra_gib: 4

iofleet_vms_disks_per_vm: 1
iofleet_vms_pool: ""
iofleet_vms_disk_size: 500GiB
iofleet_vms_devices: []
iofleet_vms_confirm_overwrite: false
iofleet_vms_destroy_existing_data: false
iofleet_vms_disk_iops: 0

iofleet_vms_network: default
iofleet_vms_bridge: ""
iofleet_vms_first_address: 192.168.122.101/24
iofleet_vms_gateway: "{{ '192.168.122.1' if iofleet_vms_network == 'default' and not iofleet_vms_bridge else '' }}"
iofleet_vms_nameservers: "{{ [iofleet_vms_gateway] | select | list }}"
iofleet_vms_fio_port: 8765

iofleet_vms_cloud_init: true
iofleet_vms_user: iofleet
iofleet_vms_ssh_private_key_file: ~/.ssh/id_ed25519
iofleet_vms_ssh_public_key: ""
iofleet_vms_ssh_port: 22
iofleet_vms_ssh_jump: true
iofleet_vms_ssh_args: -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR
iofleet_vms_boot_timeout_s: 600
iofleet_vms_shutdown_timeout_s: 60

iofleet_vms_install: true
iofleet_vms_become: true
iofleet_vms_uri: qemu:///system
iofleet_vms_domain_type: kvm
iofleet_vms_directory: /var/lib/libvirt/images/iofleet
iofleet_vms_workers_directory: /etc/iofleet/workers.d
iofleet_vms_agent_file: /usr/local/lib/iofleet/iofleet-agent.pyz
iofleet_vms_root_bus: virtio
iofleet_vms_kernel: ""
iofleet_vms_initrd: ""
iofleet_vms_kernel_line: ""
iofleet_vms_extra_xml: ""
