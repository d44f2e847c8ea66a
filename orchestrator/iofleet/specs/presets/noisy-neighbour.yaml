# A victim's latency at a fixed rate, before and while its neighbours scan. It only reads, and
# needs two workers or more.
#
# After the scenario of that kind in Nutanix's Curie.
name: noisy-neighbour
warmup: 60s
duration: 10m
tests:
  - name: noisy-neighbour
    groups:
      # A worker belongs to the first group that takes it. To choose, add `workers: {role: db}`.
      victim:
        worker_count: 1
        rw: randread
        bs: 8k
        iodepth: 8
        rate_iops: 1000
        rate_process: poisson
      neighbours:
        start: 50%      # of the duration; or a time, such as 5m
        rw: read
        bs: 1M
        iodepth: 10
