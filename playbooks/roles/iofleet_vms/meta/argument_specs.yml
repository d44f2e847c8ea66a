---
argument_specs:
  main:
    short_description: Make benchmark VMs on libvirt
    options:
      iofleet_vms_count:
        type: int
        description: VMs on this host. Those beyond it are removed, with their volumes. Unset, nothing changes.
      iofleet_vms_name_prefix:
        type: str
        description: A VM's name is this and its number, from 01. It must differ between hosts.
      iofleet_vms_vcpus:
        type: int
        description: Each VM's virtual CPUs, and the queues of each data disk.
      iofleet_vms_memory_mib:
        type: int
        description: Each VM's memory.
      iofleet_vms_pin_cpus:
        type: list
        elements: int
        description: >-
          Host CPUs, dealt out in order. Each VM takes one for each vCPU, and one more for its I/O
          threads and emulator. Empty for no pinning.
      iofleet_vms_labels:
        type: dict
        description: The workers' labels.
      iofleet_vms_image:
        type: str
        description: The base image, raw or qcow2. It is copied, and never changed.
      iofleet_vms_image_on_host:
        type: bool
        description: The image's path is on the host, not on the machine that runs Ansible.
      iofleet_vms_root_extra_gib:
        type: int
        description: How much larger than the image a VM's root disk is.
      iofleet_vms_disks_per_vm:
        type: int
        description: Each VM's data disks.
      iofleet_vms_pool:
        type: str
        description: >-
          An active libvirt pool (dir, fs, netfs, logical or rbd) to make the data disks in.
      iofleet_vms_disk_size:
        type: str
        description: The size of each volume in the pool, in MiB, GiB or TiB.
      iofleet_vms_devices:
        type: list
        elements: str
        description: >-
          In place of a pool, block devices by lasting names such as /dev/disk/by-id/..., dealt out
          in order.
      iofleet_vms_confirm_overwrite:
        type: bool
        description: Confirms that everything on iofleet_vms_devices may be overwritten.
      iofleet_vms_destroy_existing_data:
        type: bool
        description: >-
          Takes devices and volumes though they hold data. One in use is always refused.
      iofleet_vms_disk_iops:
        type: int
        description: A cap on each data disk, or 0 for none.
      iofleet_vms_network:
        type: str
        description: The libvirt network to join, which is started if need be. Empty for none.
      iofleet_vms_bridge:
        type: str
        description: A bridge of the host to join, in place of the network.
      iofleet_vms_first_address:
        type: str
        description: >-
          The first VM's IPv4 address and prefix length; the others count up from it. Hosts that
          share a bridged network each need their own.
      iofleet_vms_gateway:
        type: str
        description: The VMs' default route. Empty for none.
      iofleet_vms_nameservers:
        type: list
        elements: str
        description: The VMs' name servers; by default the gateway.
      iofleet_vms_fio_port:
        type: int
        description: The port of each VM's fio server.
      iofleet_vms_cloud_init:
        type: bool
        description: >-
          Gives each VM its address, user and key on a NoCloud seed. Turn it off for an image that
          has them.
      iofleet_vms_user:
        type: str
        description: Whom Ansible logs in to the VMs as.
      iofleet_vms_ssh_private_key_file:
        type: str
        description: That user's key, on the machine that runs Ansible.
      iofleet_vms_ssh_public_key:
        type: str
        description: The key for the seed; by default, what the private key's .pub file holds.
      iofleet_vms_ssh_port:
        type: int
        description: The VMs' SSH port.
      iofleet_vms_ssh_jump:
        type: bool
        description: Reaches each VM through its host.
      iofleet_vms_ssh_args:
        type: str
        description: >-
          Options for SSH to the VMs. The default takes any host key, since each new VM has a new
          one.
      iofleet_vms_boot_timeout_s:
        type: int
        description: How long a VM has to answer.
      iofleet_vms_shutdown_timeout_s:
        type: int
        description: How long a VM has to shut down for new settings, before it is switched off.
      iofleet_vms_install:
        type: bool
        description: >-
          Installs and starts libvirt, and installs the agent's file if there are devices to check.
      iofleet_vms_become:
        type: bool
        description: Whether vms.yml becomes root on the host.
      iofleet_vms_uri: &uri
        type: str
        description: The libvirt connection.
      iofleet_vms_domain_type:
        type: str
        choices: [kvm, qemu]
        description: The hypervisor; qemu emulates in software.
      iofleet_vms_directory: &directory
        type: str
        description: >-
          A folder for this role alone, for root disks, seeds and the record of volumes.
      iofleet_vms_workers_directory: &workers_directory
        type: str
        description: Where vms.json, the VMs as workers for the agent, is kept.
      iofleet_vms_agent_file:
        type: str
        description: The agent on the host, whose guard checks the devices.
      iofleet_vms_root_bus:
        type: str
        choices: [virtio, sata, none]
        description: The root disk's bus; with none, iofleet_vms_extra_xml must attach it.
      iofleet_vms_kernel:
        type: str
        description: A kernel on the host, to boot directly.
      iofleet_vms_initrd:
        type: str
        description: That kernel's initrd.
      iofleet_vms_kernel_line:
        type: str
        description: That kernel's command line.
      iofleet_vms_extra_xml:
        type: str
        description: >-
          XML for the end of each domain, taken as it is and unchecked. @NUMBER@ and @ROOT@ stand
          for the VM's number and its root disk's path.
  remove:
    short_description: Remove the VMs, volumes and files that this role made
    options:
      iofleet_vms_uri: *uri
      iofleet_vms_directory: *directory
      iofleet_vms_workers_directory: *workers_directory
