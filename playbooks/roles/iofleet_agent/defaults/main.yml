---
# meta/argument_specs.yml describes each of these.
iofleet_agent_pyz: ""
iofleet_agent_python: /usr/bin/python3
iofleet_agent_api_url: "{{ lookup('ansible.builtin.env', 'IOFLEET_URL') }}"
iofleet_agent_url: "{{ iofleet_agent_api_url }}"
iofleet_agent_ca_file: "{{ lookup('ansible.builtin.env', 'IOFLEET_CA_FILE') }}"
iofleet_agent_host: "{{ inventory_hostname }}"
iofleet_agent_cluster: default
iofleet_agent_workers: []
iofleet_agent_settings: {}
iofleet_agent_actions: {}
iofleet_agent_stop_s: "{{ 300 if iofleet_agent_actions or 'actions' in iofleet_agent_settings else 30 }}"
iofleet_agent_node_exporter: ""
iofleet_agent_node_exporter_managed: true
iofleet_agent_node_exporter_rpm: golang-github-prometheus-node-exporter
iofleet_agent_node_exporter_zone: ""
iofleet_agent_wait_s: 120
iofleet_agent_offline: false
