---
- name: Reach the orchestrator
  ansible.builtin.import_tasks: reach.yml
  when: not iofleet_agent_offline | bool

- name: Find the agent's units
  ansible.builtin.find:
    paths: /etc/systemd/system
    patterns: [iofleet-agent.service, iofleet-node-exporter.service]
    contains: "# Written by the iofleet_agent role"
  register: iofleet_agent_units

- name: Remove the agent's units
  ansible.builtin.include_tasks: remove_units.yml
  when: iofleet_agent_units.matched > 0
  vars:
    iofleet_agent_unwanted_units: "{{ iofleet_agent_units.files | map(attribute='path') | map('basename') | sort }}"

- name: Leave the fleet
  when: not iofleet_agent_offline | bool
  block:
    - name: Revoke the agent's token
      ansible.builtin.import_tasks: revoke.yml

    # Without a token or unit of ours, a host of this name is not one that we set up.
    - name: Retire the host
      ansible.builtin.uri:
        url: "{{ iofleet_agent_api }}/hosts/{{ iofleet_agent_host | urlencode }}"
        method: DELETE
        status_code: [204, 404]
      when: iofleet_agent_live_tokens | length > 0 or iofleet_agent_units.matched > 0
      register: iofleet_agent_retirement
      changed_when: iofleet_agent_retirement.status == 204
      delegate_to: localhost
      become: false
      no_log: true
      vars:
        ansible_become: false
      module_defaults:
        ansible.builtin.uri: "{{ iofleet_agent_request }}"

- name: Note that the agent is retired
  ansible.builtin.set_fact:
    iofleet_agent_retired: true
