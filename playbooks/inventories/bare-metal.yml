---
# One machine that loads its own drive, read only: iofleet provision agent -i bare-metal.yml
iofleet_hosts:
  hosts:
    node1:
      iofleet_agent_workers:
        - name: metal
          targets: [/dev/disk/by-id/nvme-A]
