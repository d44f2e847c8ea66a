---
iofleet_stack_agent: /usr/local/lib/iofleet/iofleet-agent.pyz
iofleet_stack_workers_file: /etc/iofleet/workers.d/stack.json
iofleet_stack_command: >-
  {{ [iofleet_agent_python | default('/usr/bin/python3'), iofleet_stack_agent, 'stack']
     + iofleet_stack_arguments
     + ['--destroy-data-on'] + iofleet_stack_confirmed
     + (['--destroy-existing-data'] if iofleet_stack_destroy_existing_data | bool else [])
     + (['--dry-run'] if ansible_check_mode else []) }}
# `-e NAME=A,B` gives one string.
iofleet_stack_serials: >-
  {{ [iofleet_stack_drives] | flatten | join(',') | split(',') | map('trim') | select | list }}
iofleet_stack_confirmed: >-
  {{ [iofleet_stack_destroy_data_on] | flatten | join(',') | split(',') | map('trim') | select | list }}
iofleet_stack_outcome: >-
  {{ (iofleet_stack_again if iofleet_stack_again.rc is defined else iofleet_stack_first).stdout | from_json }}
