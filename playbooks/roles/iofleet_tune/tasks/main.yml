---
- name: Require a confirmation that names each drive to bind
  ansible.builtin.assert:
    that: iofleet_tune_vfio_serials | difference(iofleet_tune_confirmed) | length == 0
    fail_msg: >-
      all data on {{ iofleet_tune_vfio_serials | difference(iofleet_tune_confirmed) | sort | join(', ') }}
      would be lost; to confirm that, list each in iofleet_tune_destroy_data_on
    quiet: true

- name: Tune the host
  ansible.builtin.import_tasks: change.yml
  vars:
    iofleet_tune_arguments: >-
      {{ ['--governor=' ~ iofleet_tune_governor, '--scheduler=' ~ iofleet_tune_scheduler,
          '--huge-pages=' ~ iofleet_tune_huge_pages]
         + ['--scheduler-serial'] + iofleet_tune_scheduler_serials
         + ['--vfio-serial'] + iofleet_tune_vfio_serials
         + ['--destroy-data-on'] + iofleet_tune_confirmed
         + (['--destroy-existing-data'] if iofleet_tune_destroy_existing_data | bool else []) }}
