---
# 12 KVM hosts with 8 VMs each: iofleet provision site -i kvm-12x8.yml
iofleet_hosts:
  hosts:
    kvm[01:12]:
  vars:
    iofleet_agent_cluster: lab
    # An address, not a name: Debian resolves a host's own name to loopback. kvm07 is 192.0.2.7.
    iofleet_agent_node_exporter: "192.0.2.{{ inventory_hostname[3:] | int }}:9100"
    iofleet_vms_count: 8
    iofleet_vms_vcpus: 4
    iofleet_vms_memory_mib: 1024
    iofleet_vms_image: /srv/images/debian-12-generic-amd64.qcow2
    # A libvirt pool on the storage under test, which each host has already.
    iofleet_vms_pool: bench
    iofleet_vms_disk_size: 500GiB
