# IOPS of flash in its steady state, after the IOPS test of SNIA's Solid State Storage PTS.
# It erases and overwrites every target, and takes about five hours once they are written.
#
# SNIA repeats the whole matrix until 4 KiB random writes are steady. Here that load alone runs
# until it is steady, and five rounds of the matrix follow. So this is not a compliance test.
name: snia-iops
fit: true             # leave out blocks below a sector
precondition: snia    # discard, write everything twice, then 4 KiB random writes until steady
warmup: 0s
duration: 60s
repeats: 5
tests:
  - name: iops
    rw: randrw
    iodepth: 32
    rwmixread: [100, 95, 65, 50, 35, 5, 0]
    bs: [1024k, 128k, 64k, 32k, 16k, 8k, 4k, 512]
