# IOPS against CPU cores in one server. It only reads.
#
# After Intel's 2023 test on 24 drives. Jobs are pinned on the NUMA node of their drives.
name: cores
fit: true             # stop at the cores that there are, and leave out blocks below a sector
warmup: 30s
duration: 5m
repeats: 3
tests:
  - name: random-read
    rw: randread
    worker_count: 1   # add a `workers:` selector above to choose which
    iodepth: 128      # for each target
    bs: [512, 4k]
    cores: [1, 2, 4, 6, 8, 10, 12]
