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
