# IOPS as drives are added, and then other mixes and block sizes on all of them.
#
# After Intel's 2009 test of 28 SSDs, and what its readers asked for. The depth is our choice.
name: drives
fit: true             # stop at the targets that there are
warmup: 15s
duration: 60s
tests:
  - name: adding-drives
    rw: randread
    bs: 4k
    iodepth: 32
    target_count: [1, 2, 4, 8, 12, 16, 20, 24, 28, all]   # in the whole cluster
  - {name: block-sizes, rw: randread, iodepth: 32, bs: [8k, 16k, 64k]}
  # An optional test is left out when writes are not allowed.
  - {name: random-70-30, rw: randrw, rwmixread: 70, bs: 4k, iodepth: 32, optional: true}
  - {name: random-write, rw: randwrite, bs: 4k, iodepth: 32, optional: true}
