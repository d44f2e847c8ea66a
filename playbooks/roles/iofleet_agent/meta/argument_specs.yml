---
argument_specs:
  main:
    short_description: Run an iofleet agent
    description:
      - IOFLEET_TOKEN on the controller must hold an admin's token, to make the agent's own with.
    options:
      iofleet_agent_pyz: &pyz
        type: str
        description: The agent's file on the controller. If empty, `iofleet agent build` makes it.
      iofleet_agent_python:
        type: str
        description: The host's Python, 3.9 or later.
      iofleet_agent_api_url: &api_url
        type: str
        description: The orchestrator as the controller reaches it. By default IOFLEET_URL.
      iofleet_agent_url:
        type: str
        description: The orchestrator as the host reaches it, or several with commas between. By default the same.
      iofleet_agent_ca_file: &ca_file
        type: str
        description: A private CA's certificate on the controller. By default IOFLEET_CA_FILE.
      iofleet_agent_host: &host
        type: str
        description: The host's name in the fleet. By default its name in the inventory.
      iofleet_agent_cluster:
        type: str
        description: The hosts that share one storage system.
      iofleet_agent_workers:
        type: list
        elements: dict
        description: More workers, as in a workers file. Each needs a name.
      iofleet_agent_settings:
        type: dict
        description: The workers file's other keys, such as drives, processes and nics.
      iofleet_agent_actions:
        type: dict
        description: The workers file's actions. One may name an example and its args in place of do and undo.
      iofleet_agent_stop_s:
        type: int
        description: How long systemd lets the agent take to stop, and so to undo its actions.
      iofleet_agent_node_exporter:
        type: str
        description: ADDRESS:PORT for node_exporter to listen on. If empty, there is none.
      iofleet_agent_node_exporter_managed:
        type: bool
        description: If false, the host has a node_exporter there already, which is only named.
      iofleet_agent_node_exporter_rpm:
        type: str
        description: The Red Hat package that has /usr/bin/prometheus-node-exporter.
      iofleet_agent_node_exporter_zone:
        type: str
        description: The firewalld zone to open node_exporter's port in, if not the default one.
      iofleet_agent_wait_s:
        type: int
        description: How long the agent may take to join the fleet.
  install:
    short_description: Put the agent's file on a host, without running it
    options:
      iofleet_agent_pyz: *pyz
  retire:
    short_description: Stop the agent, revoke its token and take its host out of the fleet
    options: &leaving
      iofleet_agent_api_url: *api_url
      iofleet_agent_ca_file: *ca_file
      iofleet_agent_host: *host
      iofleet_agent_offline:
        type: bool
        description: The orchestrator is gone, so revoke and retire nothing there.
  remove:
    short_description: Retire the agent and remove its files
    options: *leaving
