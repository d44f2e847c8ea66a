# A first look in about a minute. It only reads.
name: quick
warmup: 3s
duration: 6s
tests:
  - {name: random-read, rw: randread, bs: 4k, iodepth: [1, 4, 16, 64]}
  - {name: sequential-read, rw: read, bs: 1M, iodepth: 16}
