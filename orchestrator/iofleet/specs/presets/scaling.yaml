# How IOPS grow with the number of processes that each wait for their own I/O, as a database's do.
#
# After Tobias Oberstein's 2017 measurements of 16 NVMe drives. Run it once on each storage stack.
name: scaling
fit: true             # leave out what is too much for this fleet's CPUs
warmup: 10s
duration: 30s
tests:
  - &load
    name: random-read
    rw: randread
    bs: 8k
    ioengine: sync
    # Jobs in the whole cluster, spread over all targets.
    concurrency: [1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048]
  # An optional test is left out when writes are not allowed.
  - {<<: *load, name: random-write, rw: randwrite, optional: true}
  - {<<: *load, name: random-70-30, rw: randrw, rwmixread: 70, optional: true}
