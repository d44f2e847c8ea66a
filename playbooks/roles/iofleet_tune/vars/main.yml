---
iofleet_tune_agent: /usr/local/lib/iofleet/iofleet-agent.pyz
# `-e NAME=A,B` gives one string.
iofleet_tune_scheduler_serials: >-
  {{ [iofleet_tune_scheduler_drives] | flatten | join(',') | split(',') | map('trim') | select | list }}
iofleet_tune_vfio_serials: >-
  {{ [iofleet_tune_vfio_drives] | flatten | join(',') | split(',') | map('trim') | select | list }}
iofleet_tune_confirmed: >-
  {{ [iofleet_tune_destroy_data_on] | flatten | join(',') | split(',') | map('trim') | select | list }}
iofleet_tune_outcome: "{{ iofleet_tune_run.stdout | from_json }}"
