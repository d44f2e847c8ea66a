---
- name: Revoke the tokens that were made for this host
  ansible.builtin.uri:
    url: "{{ iofleet_agent_api }}/tokens/{{ item }}"
    method: DELETE
    status_code: 204
  loop: "{{ iofleet_agent_live_tokens }}"
  changed_when: true
  delegate_to: localhost
  become: false
  no_log: true
  vars:
    ansible_become: false
  module_defaults:
    ansible.builtin.uri: "{{ iofleet_agent_request }}"
