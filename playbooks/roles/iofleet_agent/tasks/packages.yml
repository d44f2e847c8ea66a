---
# A host that has them all needs no repository.
- name: Install the missing packages
  when: iofleet_agent_missing | length > 0
  vars:
    iofleet_agent_on_debian: "{{ 'apt-get' in iofleet_agent_found.programs }}"
    iofleet_agent_packages:
      fio: fio
      nvme: nvme-cli
      prometheus-node-exporter: >-
        {{ 'prometheus-node-exporter' if iofleet_agent_on_debian else iofleet_agent_node_exporter_rpm }}
    iofleet_agent_missing: >-
      {{ (['fio', 'nvme'] + (['prometheus-node-exporter'] if iofleet_agent_runs_exporter else []))
         | reject('in', iofleet_agent_found.programs) | map('extract', iofleet_agent_packages) | list }}
  block:
    - name: Install packages with apt
      ansible.builtin.apt:
        name: "{{ iofleet_agent_missing }}"
        update_cache: true
        install_recommends: false
        # Debian would start node_exporter on every interface.
        policy_rc_d: 101
      when: iofleet_agent_on_debian

    - name: Keep Debian's own node_exporter from starting at boot
      ansible.builtin.systemd_service:
        name: prometheus-node-exporter.service
        enabled: false
      when: iofleet_agent_on_debian and 'prometheus-node-exporter' in iofleet_agent_missing and not ansible_check_mode

    - name: Install packages with dnf
      ansible.builtin.dnf:
        name: "{{ iofleet_agent_missing }}"
      when: not iofleet_agent_on_debian

- name: Complete fio
  ansible.builtin.import_tasks: libaio.yml
