---
- name: Run our node_exporter
  when: iofleet_agent_runs_exporter
  block:
    - name: Write node_exporter's unit
      ansible.builtin.template:
        src: iofleet-node-exporter.service.j2
        dest: /etc/systemd/system/iofleet-node-exporter.service
        mode: "0644"
      register: iofleet_agent_exporter_unit

    - name: Start node_exporter
      ansible.builtin.systemd_service:
        name: iofleet-node-exporter.service
        state: "{{ 'restarted' if iofleet_agent_exporter_unit is changed else 'started' }}"
        enabled: true
        daemon_reload: "{{ iofleet_agent_exporter_unit is changed }}"
      when: not (ansible_check_mode and iofleet_agent_exporter_unit is changed)

- name: Remove a node_exporter that is no longer wanted
  ansible.builtin.include_tasks: remove_units.yml
  when: iofleet_agent_found.has_exporter and not iofleet_agent_runs_exporter
  vars:
    iofleet_agent_unwanted_units: [iofleet-node-exporter.service]
