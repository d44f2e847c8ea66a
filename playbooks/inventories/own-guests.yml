---
# VMs that exist already, and a storage node that is only watched: iofleet provision site -i own-guests.yml
iofleet_hosts:
  hosts:
    kvm01:
    store01:
      iofleet_agent_settings:
        drives: [/dev/disk/by-id/nvme-A, /dev/disk/by-id/nvme-B]
        processes: [ceph-osd]
        nics: [bond0]
  vars:
    iofleet_agent_cluster: lab

iofleet_guests:
  hosts:
    vm01:
      iofleet_fio_server_address: 192.0.2.11
    vm02:
      iofleet_fio_server_address: 192.0.2.12
  vars:
    iofleet_guest_host: kvm01
    iofleet_guest_labels: {role: vm}
    iofleet_guest_targets:
      # Read only, until you add `writable: true`.
      - {path: /dev/disk/by-id/virtio-bench}
