# Is this disk good for etcd or a database log? Each small write is flushed before the next, and
# the gate passes if 99% of the flushes take at most 10 ms. It overwrites its targets.
#
# The first test is etcd's own: writes of 2,300 bytes through the page cache, each followed by
# fdatasync. etcd appends to a file that it has preallocated; here the blocks exist already, so a
# file system has less to record, and a write may first have to read its page. Go by the flushes.
# The second is a database's commit: a direct write of 8 KiB.
name: wal
warmup: 5s
duration: 60s
tests:
  - name: etcd
    rw: write
    bs: 2300
    ioengine: psync
    direct: false
    fdatasync: 1
    expect: {flush.p99: "<= 10ms"}
  - name: database
    rw: write
    bs: 8k
    ioengine: psync
    fdatasync: 1
    expect: {flush.p99: "<= 10ms", write.p99: "<= 10ms"}
