---
- name: Wait for the VM to boot
  when: not ansible_check_mode
  block:
    - name: Wait for SSH
      ansible.builtin.wait_for_connection:
        timeout: "{{ iofleet_guest_boot.timeout_s }}"
        connect_timeout: 30
        sleep: 3
  rescue:
    - name: Say where to look
      ansible.builtin.fail:
        msg: >-
          {{ inventory_hostname }} doesn't answer at {{ ansible_host }}: {{ ansible_failed_result.msg }}.
          See {{ iofleet_guest_boot.console }} on {{ iofleet_guest_host }}.

- name: Wait for cloud-init
  ansible.builtin.command:
    argv: [timeout, "{{ iofleet_guest_boot.timeout_s }}", cloud-init, status, --wait, --long]
  become: true
  when: iofleet_guest_boot.cloud_init
  register: iofleet_vms_seeded
  changed_when: false
  failed_when: false

- name: Say why cloud-init failed
  ansible.builtin.fail:
    msg: >-
      cloud-init failed on {{ inventory_hostname }}: {{ iofleet_vms_seeded.stdout | default('') }}
      {{ iofleet_vms_seeded.stderr | default(iofleet_vms_seeded.msg | default('')) }}
      See {{ iofleet_guest_boot.console }} on {{ iofleet_guest_host }}.
  # 2 is done, with warnings.
  when: iofleet_vms_seeded is not skipped and iofleet_vms_seeded.rc | default(1) not in [0, 2]

- name: Find the data disks by their serials
  ansible.builtin.wait_for:
    path: "{{ item.path }}"
    timeout: 60
  loop: "{{ iofleet_guest_targets }}"
  loop_control:
    label: "{{ item.path }}"
