"""Small result files whose right answers can be worked out by hand."""

import json

ENDED_AT = 1_700_000_000
SPDK_COMMAND = "./spdk_nvme_perf -q 32 -o 4096 -w randread -t {seconds} -c 0x1 -LL -r trtype:PCIe\n"
# 2,000 I/Os in 2 s.
SPDK_OUTPUT = """\
Initializing NVMe Controllers
Initialization complete. Launching workers.
========================================================
                                                                Latency(us)
Device Information                     :       IOPS      MiB/s    Average        min        max
PCIE (0000:01:00.0) NSID 1 from core  0:    1000.00       3.91     150.00     100.10     200.90
========================================================
Total                                  :    1000.00       3.91     150.00     100.10     200.90

Latency histogram for PCIE (0000:01:00.0) NSID 1 from core 0:
==============================================================================
       Range in us     Cumulative    IO count
  100.000 -   101.000:   50.0000%  (     1000)
  200.000 -   201.000:  100.0000%  (     1000)

"""


def fio_result(bins, *, ended_at=ENDED_AT, plus=True, error=0, **options):
    """One job that read for 10 s. `bins` holds its I/Os by their latency in µs."""
    ios = sum(bins.values())
    mean_ns = 1000 * sum(us * count for us, count in bins.items()) / ios
    latency = {"min": 1000 * min(bins), "max": 1000 * max(bins), "mean": mean_ns, "N": ios}
    spread = {"percentile": {"99.000000": 1000 * max(bins)}}
    if plus:
        spread["bins"] = {str(1000 * us): count for us, count in bins.items()}
    read = {"io_bytes": ios * 4096, "io_kbytes": ios * 4, "bw_bytes": ios * 4096 // 10}
    read |= {"bw": ios * 4 // 10, "iops": ios / 10, "runtime": 10_000, "total_ios": ios}
    read |= {"clat_ns": latency | spread, "lat_ns": latency}
    load = {"rw": "randread", "bs": "4k", "ioengine": "libaio", "iodepth": 1} | options
    job = {"jobname": "j", "groupid": 0, "error": error, "elapsed": 11, "read": read}
    job["job options"] = {name: str(value) for name, value in load.items()}
    job["write"] = dict.fromkeys(["io_bytes", "bw", "iops", "runtime", "total_ios"], 0)
    jobs = [job] * options.get("numjobs", 1)
    return json.dumps({"fio version": "fio-3.33", "timestamp": ended_at, "jobs": jobs}).encode()


FLUSHES = """\
  fsync/fdatasync/sync_file_range:
    sync (usec): min=145, max=5308, avg=1389.90, stdev=1453.53
    sync percentiles (usec):
     | 50.00th=[  367], 99.00th=[ 4490]
     issued rwts: total=0,{ios},0,0 short={ios},0,0,0 dropped=0,0,0,0
"""


def fio_text(
    iops, *, name="t", minute=11, disk="sdb", rw="randread", engine="psync", flushed=False, **flaws
):
    """fio's normal output of 2 s of 4k I/Os. `flaws` are header=False, error and said."""
    sizes = ", ".join(f"({way}) 4096B-4096B" for way in "RWT")
    way, kib = rw.removeprefix("rand"), iops * 4
    header = (
        f"{name}: (g=0): rw={rw}, bs={sizes}, ioengine={engine}, iodepth=1\n"
        "fio-3.33\nStarting 1 process\n"
    )
    return (
        (header if flaws.get("header", True) else "")
        + flaws.get("said", "")
        + f"\n{name}: (groupid=0, jobs=1): err={flaws.get('error', 0):2}: pid=7: "
        f"Mon Mar  2 10:{minute:02}:00 2026\n"
        f"  {way}: IOPS={iops}, BW={kib}KiB/s ({kib * 1.024:.0f}kB/s)({kib * 2}KiB/2000msec)\n"
        "     lat (usec): min=50, max=900, avg=500.00, stdev=10.00\n"
        + (FLUSHES.format(ios=iops * 2) if flushed else "")
        + "  cpu          : usr=1.00%, sys=2.00%, ctx=10, majf=0, minf=9\n\n"
        f"Run status group 0 (all jobs):\n   {way.upper()}: bw={kib}KiB/s, run=2000-2000msec\n\n"
        + (f"Disk stats (read/write):\n  {disk}: ios=200/0, util=97.00%\n" if disk else "")
    )
