---
# meta/argument_specs.yml describes each of these.
iofleet_tune_governor: ""
iofleet_tune_scheduler: ""
iofleet_tune_scheduler_drives: []
iofleet_tune_huge_pages: 0
iofleet_tune_vfio_drives: []
iofleet_tune_destroy_data_on: []
iofleet_tune_destroy_existing_data: false
