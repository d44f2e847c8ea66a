---
- name: Put the agent's file in place
  block:
    - name: Build the agent on the controller
      when: not iofleet_agent_pyz
      delegate_to: localhost
      become: false
      check_mode: false
      vars:
        ansible_become: false
      block:
        - name: Make a folder to build in
          ansible.builtin.tempfile:
            state: directory
            prefix: iofleet-agent.
          register: iofleet_agent_build
          changed_when: false

        - name: Build the agent
          ansible.builtin.command:
            argv: [iofleet, agent, build, -o, "{{ iofleet_agent_build.path }}/iofleet-agent.pyz"]
          environment:
            PATH: "{{ ansible_playbook_python | dirname }}:{{ lookup('ansible.builtin.env', 'PATH') }}"
          changed_when: false

    - name: Make the agent's folder
      ansible.builtin.file:
        path: /usr/local/lib/iofleet
        state: directory
        mode: "0755"

    - name: Copy the agent
      ansible.builtin.copy:
        src: "{{ iofleet_agent_pyz or iofleet_agent_build.path ~ '/iofleet-agent.pyz' }}"
        dest: /usr/local/lib/iofleet/iofleet-agent.pyz
        mode: "0755"
      diff: false
      register: iofleet_agent_copy
  always:
    - name: Remove the folder that it was built in
      ansible.builtin.file:
        path: "{{ iofleet_agent_build.path }}"
        state: absent
      when: iofleet_agent_build.path is defined
      delegate_to: localhost
      become: false
      check_mode: false
      changed_when: false
      vars:
        ansible_become: false

# A running agent reads parts of its file as it goes, and every role that needs the guard replaces
# that file. The unit's checksum shows an old agent even after a run that was cut short.
- name: Restart an agent that runs from an earlier file
  ansible.builtin.shell: |
    set -e
    unit=/etc/systemd/system/iofleet-agent.service
    line='# agent {{ iofleet_agent_copy.checksum }}'
    grep -qs '^# Written by the iofleet_agent role' "$unit" || exit 0
    if grep -qxF "$line" "$unit"; then exit 0; fi
    systemctl try-restart iofleet-agent.service
    sed -i "s/^# agent .*/$line/" "$unit"
    systemctl daemon-reload
    echo restarted
  register: iofleet_agent_renewal
  changed_when: iofleet_agent_renewal.stdout | length > 0
  when: iofleet_agent_copy.checksum is defined
