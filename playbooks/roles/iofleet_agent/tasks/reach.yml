---
- name: List the orchestrator's tokens
  ansible.builtin.uri:
    url: "{{ iofleet_agent_api }}/tokens"
  when: iofleet_agent_api_url | length > 0
  register: iofleet_agent_tokens
  failed_when: false
  check_mode: false
  delegate_to: localhost
  become: false
  no_log: true
  vars:
    ansible_become: false
  module_defaults:
    ansible.builtin.uri: "{{ iofleet_agent_request }}"

- name: Stop unless the orchestrator took an admin's token
  ansible.builtin.fail:
    msg: >-
      {{ 'no orchestrator is named' if not iofleet_agent_api_url else
      iofleet_agent_api_url ~ ' answered: ' ~ iofleet_agent_tokens.msg | default('nothing') }};
      on the controller, set IOFLEET_URL to a running `iofleet serve`
      and IOFLEET_TOKEN to an admin's token
  when: iofleet_agent_tokens.status | default(0) != 200 or iofleet_agent_tokens.json is not defined
