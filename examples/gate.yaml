# The spec that the pipelines in this folder run. It only reads.
name: storage-gate
warmup: 30s
duration: 60s
tests:
  - name: random-read
    rw: randread
    bs: 4k
    iodepth: [1, 16]
  - name: sequential-read
    rw: read
    bs: 1M
    iodepth: 8
