---
- name: Check the example actions
  ansible.builtin.assert:
    that:
      - item.value.example in iofleet_agent_examples
      - item.value.args | default([]) is not string
      - item.value.args | default([]) | length in iofleet_agent_examples[item.value.example].counts
      - item.value.keys() | difference(['example', 'args', 'timeout', 'affects']) | length == 0
    fail_msg: >-
      action {{ item.key }} of iofleet_agent_actions takes only example, args, timeout and affects; write one of
      {% for name, known in iofleet_agent_examples.items() %}{example: {{ name }}, args: [{{ known.args }}]} {% endfor %}
    quiet: true
  loop: "{{ iofleet_agent_example_actions }}"
  loop_control:
    label: "{{ item.key }}"

# Those that are no longer named stay, since an undo may still need them.
- name: Copy the example actions
  ansible.builtin.copy:
    src: actions/
    dest: "{{ iofleet_agent_examples_folder }}/"
    mode: "0755"
    directory_mode: "0755"
  when: iofleet_agent_example_actions | length > 0
