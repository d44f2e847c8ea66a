---
argument_specs:
  main:
    short_description: Build a storage stack on drives chosen by serial, in place of the last one
    options:
      iofleet_stack_kind:
        description: Each drive by itself, MD RAID-0, XFS on RAID-0, or none to take the last stack down.
        type: str
        choices: [raw, raid0, xfs, none]
        required: true
      iofleet_stack_drives:
        description: The drives' serials. A namespace of a drive that has several is named by its WWID.
        type: list
        elements: str
        default: []
      iofleet_stack_destroy_data_on:
        description: The confirmation. It must name every drive of the new stack, and of the array that goes.
        type: list
        elements: str
        default: []
      iofleet_stack_destroy_existing_data:
        description: Also overwrite existing data, and files that iofleet didn't make, unless in use.
        type: bool
        default: false
      iofleet_stack_sector_bytes:
        description: Format each NVMe drive that has another sector size. With 0, none is formatted.
        type: int
        default: 0
      iofleet_stack_chunk_size:
        description: The chunk of RAID-0.
        type: str
        default: 512KiB
      iofleet_stack_file_size:
        description: The size of each file on XFS. There are as many files as drives.
        type: str
        default: 16GiB
