# What a transactional database asks of storage. It overwrites its targets.
#
# The loads follow the OLTP profile of Nutanix's Curie and the SQL profile of Microsoft's VM Fleet,
# one after another rather than at once.
name: oltp
warmup: 60s
duration: 5m
tests:
  # Data files at a fixed rate: what is the latency?
  - name: data
    rw: randrw
    bssplit: 8k/90:32k/10
    iodepth: 8
    rate_iops: 500      # reads, and as many writes, for each target
    rate_process: poisson
  # The log: each commit waits for one synced write.
  - name: log
    rw: write
    bs: 32k
    sync: true
    rate_iops: 100
  # How much can it take before transactions slow down?
  - name: headroom
    rw: randrw
    rwmixread: 70
    bs: 8k
    latency_limit: {mean: 3ms}
