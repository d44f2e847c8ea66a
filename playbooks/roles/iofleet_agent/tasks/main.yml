---
- name: Reach the orchestrator
  ansible.builtin.import_tasks: reach.yml

- name: Check the inventory
  ansible.builtin.assert:
    that: not item.wrong
    fail_msg: "{{ item.fix }}"
    quiet: true
  loop:
    - wrong: "{{ iofleet_agent_workers | rejectattr('name', 'defined') | list | length > 0 }}"
      fix: each of iofleet_agent_workers needs a name
    - wrong: "{{ iofleet_agent_url.split(',') | reject('match', 'https?://[][A-Za-z0-9_.:/-]+$') | list | length > 0 }}"
      fix: iofleet_agent_url is not an address; write it as in http://192.0.2.1:8080, with a comma between several
    - wrong: "{{ iofleet_agent_strays | length > 0 }}"
      fix: >-
        no agent would drive {{ iofleet_agent_strays | join(', ') }}; give each guest
        iofleet_fio_server_address, iofleet_guest_targets, and an iofleet_guest_host that is
        one of iofleet_hosts
  loop_control:
    label: inventory
  vars:
    iofleet_agent_strays: >-
      {{ groups.iofleet_guests | default([]) | difference(
           groups.iofleet_guests | default([]) | map('extract', hostvars)
           | selectattr('iofleet_guest_host', 'defined')
           | selectattr('iofleet_guest_host', 'in', groups.iofleet_hosts | default(ansible_play_hosts_all))
           | selectattr('iofleet_fio_server_address', 'defined')
           | selectattr('iofleet_guest_targets', 'defined')
           | map(attribute='inventory_hostname') | list) }}

- name: Survey the host
  ansible.builtin.command:
    argv: ["{{ iofleet_agent_python }}", "-"]
    stdin: "{{ lookup('ansible.builtin.file', 'survey.py') }}"
  register: iofleet_agent_survey
  changed_when: false
  failed_when: false
  check_mode: false
  no_log: true

- name: Stop if the survey failed
  ansible.builtin.fail:
    msg: "{{ iofleet_agent_python }}: {{ iofleet_agent_survey.stderr | default('') or iofleet_agent_survey.msg }}"
  when: iofleet_agent_survey.rc | default(1) != 0

- name: Install the missing packages
  ansible.builtin.import_tasks: packages.yml

- name: Install the agent
  ansible.builtin.import_tasks: install.yml

- name: Install the example actions
  ansible.builtin.import_tasks: actions.yml

- name: Make the folder for its settings
  ansible.builtin.file:
    path: /etc/iofleet
    state: directory
    mode: "0755"
  when: not iofleet_agent_found.has_folder

- name: Write the workers file
  ansible.builtin.template:
    src: workers.yaml.j2
    dest: /etc/iofleet/workers.yaml
    mode: "0644"
    validate: "{{ iofleet_agent_python }} -c {{ iofleet_agent_check_workers | quote }} %s"
  register: iofleet_agent_workers_file

- name: Copy the certificate authority
  ansible.builtin.copy:
    src: "{{ iofleet_agent_ca_file }}"
    dest: /etc/iofleet/ca.pem
    mode: "0644"
  when: iofleet_agent_ca_file | length > 0
  register: iofleet_agent_ca

- name: Give the agent a token
  ansible.builtin.import_tasks: token.yml

- name: Run node_exporter
  ansible.builtin.import_tasks: node_exporter.yml

- name: Run the agent
  ansible.builtin.import_tasks: service.yml
