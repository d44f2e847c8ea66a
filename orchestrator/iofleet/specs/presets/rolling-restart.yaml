# What clients feel as each host is restarted in turn. It overwrites its targets, and runs one of
# your actions on every host that offers it.
#
#   iofleet run rolling-restart --fault stop-osd --allow-writes --allow-faults
#
# Each host has a step of its own, which begins only once the back end is clean again. For an
# action that restarts by itself and has no undo, add --fault-for none.
name: rolling-restart
warmup: 30s
duration: 3m
verify: true
wait_for_clean: 30m
faults:
  # `restart` stands for an action in the workers files. The times are shares of the duration.
  - {at: 20%, action: restart, host: each, for: 20%}
tests:
  - name: restart
    rw: randrw
    bs: 4k
    iodepth: 16
    rate_iops: 100      # reads, and as many writes, for each target
