---
argument_specs:
  main:
    short_description: Run a fio server that only its host's agent can reach
    options:
      iofleet_guest_host:
        type: str
        required: true
        description: The inventory's name for the host whose agent drives this server.
      iofleet_fio_server_address:
        type: str
        required: true
        description: The guest's IP address on the benchmark network.
      iofleet_fio_server_port:
        type: int
        description: The port that the agent dials.
      iofleet_fio_server_listen_address:
        type: str
        description: The address to bind, where a forwarded port makes it another.
      iofleet_fio_server_listen_port:
        type: int
        description: The port to bind, where a forwarded port makes it another.
      iofleet_fio_server_allow:
        type: list
        elements: str
        description: The IP addresses to let in. By default the one that the host's route to the guest has.
      iofleet_fio_server_zone:
        type: str
        description: The benchmark interface's firewalld zone, if it is not the default one.
      iofleet_fio_server_restart:
        type: bool
        description: Restart the server though nothing changed, which ends its orphaned jobs.
  remove:
    short_description: Remove the fio server's unit and firewall
    options: {}
