---
# meta/argument_specs.yml describes each of these.
iofleet_stack_kind: ""
iofleet_stack_drives: []
iofleet_stack_destroy_data_on: []
iofleet_stack_destroy_existing_data: false
iofleet_stack_sector_bytes: 0
iofleet_stack_chunk_size: 512KiB
iofleet_stack_file_size: 16GiB
