---
- name: Retire the agent
  ansible.builtin.include_tasks: retire.yml
  when: not iofleet_agent_retired | default(false)

- name: Refuse a name that would lead out of the agent's folder
  ansible.builtin.assert:
    that: iofleet_agent_host is match('[A-Za-z0-9_:][A-Za-z0-9_.:-]*$')
    fail_msg: "iofleet_agent_host is not a plain name; use letters, digits and _ . : -"
    quiet: true

# An orchestrator, or a stack that stays, may keep files in the same folders.
- name: Remove the agent's files, and the folders that this leaves empty
  ansible.builtin.shell: |
    set -e
    # An agent that someone set up by hand is not ours to remove.
    if [ -e /etc/iofleet/workers.yaml ] && ! grep -q '^# Written by the iofleet_agent role' /etc/iofleet/workers.yaml; then exit 0; fi
    if grep -ls '^    "settled": false' /var/lib/iofleet/agents/{{ iofleet_agent_host | quote }}/actions/*/record.json >&2; then
      echo "these actions are not undone; put each back by hand, and remove its folder" >&2
      exit 1
    fi
    rm -rfv --one-file-system /var/lib/iofleet/agents/{{ iofleet_agent_host | quote }}
    rm -fv /etc/iofleet/token /etc/iofleet/workers.yaml /etc/iofleet/ca.pem /usr/local/lib/iofleet/iofleet-agent.pyz
    for name in {{ iofleet_agent_examples | join(' ') }}; do rm -fv {{ iofleet_agent_examples_folder }}/"$name"; done
    for folder in {{ iofleet_agent_examples_folder }} /var/lib/iofleet/agents /var/lib/iofleet /etc/iofleet/workers.d /etc/iofleet /usr/local/lib/iofleet; do
      if rmdir "$folder" 2>/dev/null; then echo "removed $folder"; fi
    done
  register: iofleet_agent_removal
  changed_when: iofleet_agent_removal.stdout | length > 0
