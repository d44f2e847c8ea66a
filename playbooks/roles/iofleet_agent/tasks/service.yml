---
- name: Write the agent's unit
  ansible.builtin.template:
    src: iofleet-agent.service.j2
    dest: /etc/systemd/system/iofleet-agent.service
    mode: "0644"
  register: iofleet_agent_unit

- name: Start the agent
  ansible.builtin.systemd_service:
    name: iofleet-agent.service
    state: "{{ 'restarted' if iofleet_agent_unit is changed or iofleet_agent_token_file is changed else 'started' }}"
    enabled: true
    daemon_reload: "{{ iofleet_agent_unit is changed }}"
  # In check mode the unit may not exist.
  when: not (ansible_check_mode and iofleet_agent_unit is changed)

- name: See the agent join the fleet
  when: not ansible_check_mode
  block:
    - name: Wait for the agent to join the fleet
      ansible.builtin.uri:
        url: "{{ iofleet_agent_api }}/hosts"
      register: iofleet_agent_fleet
      until: >-
        iofleet_agent_host in
        iofleet_agent_fleet.json | default([]) | selectattr('online') | map(attribute='name')
      retries: "{{ iofleet_agent_wait_s | int // 2 }}"
      delay: 2
      delegate_to: localhost
      become: false
      no_log: true
      vars:
        ansible_become: false
      module_defaults:
        ansible.builtin.uri: "{{ iofleet_agent_request }}"
  rescue:
    - name: Read the agent's log
      ansible.builtin.command: journalctl --unit iofleet-agent.service --lines 8 --output cat
      register: iofleet_agent_log
      changed_when: false

    - name: Say why the agent didn't join
      ansible.builtin.fail:
        msg: |-
          the agent didn't join; check that the host reaches iofleet_agent_url ({{ iofleet_agent_url }}). Its log ends:
          {{ iofleet_agent_log.stdout }}
