---
- name: Check the settings
  ansible.builtin.fail:
    msg: "{{ iofleet_vms_broken | map(attribute='fix') | join(' ') }}"
  when: iofleet_vms_count | int != 0 and iofleet_vms_broken | length > 0
  vars:
    iofleet_vms_broken: "{{ iofleet_vms_rules | rejectattr('holds') }}"
    iofleet_vms_rules:
      - holds: >-
          {{ iofleet_vms_count | int > 0 and iofleet_vms_vcpus | int > 0
             and iofleet_vms_memory_mib | int > 0 and 1 <= iofleet_vms_disks_per_vm | int <= 16
             and iofleet_vms_root_extra_gib | int >= 0 and iofleet_vms_disk_iops | int >= 0 }}
        fix: The count, vCPUs and memory must be positive, and a VM takes 1 to 16 data disks.
      - holds: "{{ iofleet_vms_name_prefix is match('[A-Za-z0-9][A-Za-z0-9-]{0,58}$') and iofleet_vms_name_prefix == iofleet_vms_name_prefix | trim }}"
        fix: iofleet_vms_name_prefix "{{ iofleet_vms_name_prefix }}" must be up to 59 letters, digits and hyphens.
      - holds: "{{ iofleet_vms_directory is match('(/[A-Za-z0-9_+@-][A-Za-z0-9_.+@-]*)+$') }}"
        fix: iofleet_vms_directory "{{ iofleet_vms_directory }}" must be a plain absolute path, with no slash at its end.
      - holds: "{{ iofleet_vms_image | length > 0 }}"
        fix: Set iofleet_vms_image to the VMs' base image.
      - holds: >-
          {{ iofleet_vms_first_address is match('([0-9]{1,3}[.]){3}[0-9]{1,3}/([1-9]|[12][0-9]|30)$')
             and iofleet_vms_first_address.split('/')[0].split('.') | map('int') | max < 256 }}
        fix: iofleet_vms_first_address "{{ iofleet_vms_first_address }}" must be like 192.0.2.11/24.
      - holds: "{{ (iofleet_vms_pool | length > 0) != (iofleet_vms_devices | length > 0) }}"
        fix: Set either iofleet_vms_pool or iofleet_vms_devices.
      - holds: "{{ iofleet_vms_disk_size is match('[1-9][0-9]*[MGT]iB$') and '/' not in iofleet_vms_pool }}"
        fix: iofleet_vms_disk_size "{{ iofleet_vms_disk_size }}" must be like 500GiB, and iofleet_vms_pool a pool's name.
      - holds: >-
          {{ not iofleet_vms_devices
             or iofleet_vms_devices | length >= iofleet_vms_count | int * iofleet_vms_disks_per_vm | int
             and iofleet_vms_devices | unique(case_sensitive=true) | select('match', '/[A-Za-z0-9_./:+@=-]+$') | list == iofleet_vms_devices }}
        fix: iofleet_vms_devices must have a different absolute path for each data disk of each VM.
      - holds: "{{ not iofleet_vms_devices or iofleet_vms_confirm_overwrite | bool }}"
        fix: Benchmarks will overwrite {{ iofleet_vms_devices | join(', ') }}. To agree, set iofleet_vms_confirm_overwrite to true.
      - holds: >-
          {{ not iofleet_vms_pin_cpus
             or iofleet_vms_pin_cpus is not string
             and iofleet_vms_pin_cpus | length >= iofleet_vms_count | int * (iofleet_vms_vcpus | int + 1) }}
        fix: iofleet_vms_pin_cpus must list a CPU for each vCPU, and one more for each VM.

- name: Work out names, addresses and disks
  ansible.builtin.set_fact:
    iofleet_vms_plan: "{{ lookup('ansible.builtin.template', 'plan.json.j2') | from_json }}"
    iofleet_vms_joined_bridge: "{{ iofleet_vms_bridge }}"
    iofleet_vms_guests: []

- name: Check the plan against the rest of the fleet
  ansible.builtin.fail:
    msg: >-
      {% for rule in iofleet_vms_rules if rule.clashes %}{{ rule.clashes | join(', ') }}: {{ rule.fix }}. {% endfor %}
  when: iofleet_vms_plan | length > 0 and iofleet_vms_rules | selectattr('clashes') | length > 0
  vars:
    iofleet_vms_peers: >-
      {{ ansible_play_hosts | reject('eq', inventory_hostname)
         | map('extract', hostvars, 'iofleet_vms_plan') | select('defined') | flatten }}
    iofleet_vms_bridged_peers: >-
      {{ ansible_play_hosts | reject('eq', inventory_hostname) | map('extract', hostvars)
         | selectattr('iofleet_vms_joined_bridge', 'defined') | selectattr('iofleet_vms_joined_bridge')
         | map(attribute='iofleet_vms_plan') | flatten if iofleet_vms_bridge else [] }}
    iofleet_vms_listed: >-
      {{ groups.all | map('extract', hostvars) | rejectattr('iofleet_guest_boot', 'defined')
         | map(attribute='inventory_hostname') }}
    iofleet_vms_rules:
      - clashes: "{{ iofleet_vms_plan | rejectattr('address_fits') | map(attribute='address') }}"
        fix: not a free address of the subnet; change iofleet_vms_first_address
      - clashes: "{{ iofleet_vms_plan | map(attribute='address') | intersect(iofleet_vms_bridged_peers | map(attribute='address')) }}"
        fix: also planned on another host; give each host its own iofleet_vms_first_address
      - clashes: "{{ iofleet_vms_plan | map(attribute='name') | intersect(iofleet_vms_peers | map(attribute='name') + iofleet_vms_listed) }}"
        fix: already a name in the inventory, or of another host's VM; change iofleet_vms_name_prefix
      # An id is the same on every host that sees the drive. Names that LVM and md make are not ids.
      - clashes: >-
          {{ iofleet_vms_plan | map(attribute='devices') | flatten | select('match', '/dev/disk/by-id/(?!(dm|md)-name-)')
             | intersect(iofleet_vms_peers | map(attribute='devices') | flatten) }}
        fix: also given to a VM on another host; list each device on one host only
