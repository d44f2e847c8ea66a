# The seven corners of a storage system: most IOPS, most bandwidth, least latency.
#
# After StorPool's 2019 test of a hyperconverged cluster. It states libaio, direct I/O, one job and
# synced writes. The block sizes and depths are our inference from its test suite of that time.
name: envelope
warmup: 30s
duration: 60s
tests:
  # An optional test is left out when writes are not allowed.
  - {name: random-read,      rw: randread,  bs: 4k, iodepth: 64}
  - {name: random-mixed,     rw: randrw,    bs: 4k, iodepth: 64, rwmixread: 50, sync: true, optional: true}
  - {name: random-write,     rw: randwrite, bs: 4k, iodepth: 64, sync: true, optional: true}
  - {name: sequential-read,  rw: read,      bs: 1M, iodepth: 64}
  - {name: sequential-write, rw: write,     bs: 1M, iodepth: 64, sync: true, optional: true}
  - {name: read-latency,     rw: randread,  bs: 4k, iodepth: 1}
  - {name: write-latency,    rw: randwrite, bs: 4k, iodepth: 1, sync: true, optional: true}
