---
- name: Ask the orchestrator about this host
  check_mode: false
  delegate_to: localhost
  become: false
  no_log: true
  vars:
    ansible_become: false
  module_defaults:
    ansible.builtin.uri: "{{ iofleet_agent_request }}"
  block:
    - name: Try the token that the host has
      ansible.builtin.uri:
        url: "{{ iofleet_agent_api }}/agent/clock"
        headers:
          Authorization: "Bearer {{ iofleet_agent_found.token }}"
        status_code: [200, 401, 403]
      when: iofleet_agent_found.token is match('[!-~]+$')
      register: iofleet_agent_trial

    - name: See whether another agent has its name
      ansible.builtin.uri:
        url: "{{ iofleet_agent_api }}/hosts"
      when: iofleet_agent_trial.status | default(0) != 200 and iofleet_agent_live_tokens | length > 0
      register: iofleet_agent_fleet

- name: Replace a missing or revoked token
  when: iofleet_agent_trial.status | default(0) != 200
  block:
    - name: Refuse to take the name of a running agent
      ansible.builtin.fail:
        msg: >-
          an agent named {{ iofleet_agent_host }} is online with a token that this host lacks; set
          iofleet_agent_host to another name, or end that agent with
          `iofleet token revoke {{ iofleet_agent_live_tokens | last }}`
      when: >-
        iofleet_agent_host in
        iofleet_agent_fleet.json | default([]) | selectattr('online') | map(attribute='name')

    # A host's name belongs to its old token until that is revoked.
    - name: Revoke its earlier tokens
      ansible.builtin.import_tasks: revoke.yml

    - name: Make a token
      ansible.builtin.uri:
        url: "{{ iofleet_agent_api }}/tokens"
        method: POST
        body_format: json
        body: {role: agent, name: "{{ iofleet_agent_token_name }}"}
        status_code: 201
      register: iofleet_agent_new_token
      changed_when: true
      delegate_to: localhost
      become: false
      no_log: true
      vars:
        ansible_become: false
      module_defaults:
        ansible.builtin.uri: "{{ iofleet_agent_request }}"

    - name: Write the token
      ansible.builtin.copy:
        content: "{{ 'none in check mode' if ansible_check_mode else iofleet_agent_new_token.json.token }}\n"
        dest: /etc/iofleet/token
        owner: root
        mode: "0600"
      register: iofleet_agent_token_file
      diff: false
      no_log: true
