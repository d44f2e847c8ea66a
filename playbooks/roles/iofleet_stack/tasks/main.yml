---
- name: Require a confirmation that names each drive
  ansible.builtin.assert:
    that: iofleet_stack_serials | difference(iofleet_stack_confirmed) | length == 0
    fail_msg: >-
      all data on {{ iofleet_stack_serials | difference(iofleet_stack_confirmed) | sort | join(', ') }}
      would be lost; to confirm that, list each in iofleet_stack_destroy_data_on
    quiet: true

- name: Build the stack
  ansible.builtin.import_tasks: change.yml
  vars:
    iofleet_stack_arguments: >-
      {{ [iofleet_stack_kind, '--sector-bytes=' ~ iofleet_stack_sector_bytes,
          '--chunk-size=' ~ iofleet_stack_chunk_size, '--file-size=' ~ iofleet_stack_file_size,
          '--serial'] + iofleet_stack_serials }}

- name: Offer the stack to the agent
  when: iofleet_stack_first is not skipped and iofleet_stack_outcome.workers is defined
  block:
    - name: Make the folder for the stack's workers
      ansible.builtin.file:
        path: "{{ iofleet_stack_workers_file | dirname }}"
        state: directory
        mode: "0755"

    - name: Write the stack's workers
      ansible.builtin.copy:
        content: "{{ iofleet_stack_outcome.workers | to_nice_json }}\n"
        dest: "{{ iofleet_stack_workers_file }}"
        mode: "0644"
