# What clients feel when a disk or a node fails and comes back. It overwrites its targets, and runs
# one of your actions.
#
#   iofleet run failover --fault stop-osd --fault-host node2 --allow-writes --allow-faults
#
# The rate is light and fixed, as an application's is, so a pause shows in the latency from when
# each I/O was due. The data is read back afterwards.
name: failover
warmup: 30s
duration: 5m
verify: true
faults:
  # `fail` stands for an action in a workers file. The times are shares of the duration.
  - {at: 20%, action: fail, for: 30%}
tests:
  - name: failover
    rw: randrw
    bs: 4k
    iodepth: 16
    rate_iops: 100      # reads, and as many writes, for each target
