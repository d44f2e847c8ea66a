---
argument_specs:
  main:
    short_description: Tune a host until its next reboot; what is left out gets its earlier value back
    options:
      iofleet_tune_governor:
        description: The governor of every CPU, such as performance.
        type: str
        default: ""
      iofleet_tune_scheduler:
        description: The I/O scheduler of iofleet_tune_scheduler_drives, such as none.
        type: str
        default: ""
      iofleet_tune_scheduler_drives:
        description: Serials or WWIDs.
        type: list
        elements: str
        default: []
      iofleet_tune_huge_pages:
        description: The least number of 2 MiB huge pages, for SPDK.
        type: int
        default: 0
      iofleet_tune_vfio_drives:
        description: The serials of NVMe drives to bind to vfio-pci, with all of their namespaces.
        type: list
        elements: str
        default: []
      iofleet_tune_destroy_data_on:
        description: The confirmation. It must name each of iofleet_tune_vfio_drives.
        type: list
        elements: str
        default: []
      iofleet_tune_destroy_existing_data:
        description: Also bind drives that hold data, unless they are in use.
        type: bool
        default: false
