"""What fio and iofleet both have, under different names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from iofleet.importers import fio_values
from iofleet.importers.job_files.fio_settings import FioJob
from iofleet.importers.job_files.fio_timing import time_us
from iofleet.importers.job_files.model import DraftTest, time_text
from iofleet.model.summary import ROUNDS
from iofleet.specs.loads import one_at_a_time
from iofleet_agent.contract.options import writes

_SECOND_US = 10**6


def translate(jobs: Sequence[FioJob], test: DraftTest) -> None:
    for job in jobs:
        _verify(job, test)
        _latency_target(job, test)
    _steady_state(jobs, test)


def _verify(job: FioJob, test: DraftTest) -> None:
    setting = job.last("verify") or job.last("verify_pattern")
    if not setting or (setting.name == "verify" and setting.value in ("0", "none")):
        return
    if not writes({"rw": job.text("rw") or "read"}):
        test.notes.append(
            f"Left out {setting.text}: this job only reads, and checksums would have to be "
            "written. A test with verify: true reads back its own."
        )
        return
    test.values["verify"] = True
    test.notes.append(
        f"{setting.text} became verify: true. iofleet first writes its own checksums over all of "
        "each target, whatever size says, and reads them back after the test. Those reads are no "
        "part of the figures, as fio's would be."
    )


def _steady_state(jobs: Sequence[FioJob], test: DraftTest) -> None:
    """fio stops once a window of ss_dur is steady, and reports that window."""
    for job in jobs:
        setting, window_us = job.last("steadystate"), time_us(job, "steadystate_duration")
        if setting and not window_us:
            test.notes.append(f"Left out {setting.text}: it has no effect in fio without ss_dur.")
        elif setting:
            if any("start" in group.values for group in test.groups):
                raise setting.refusal("would end the warm-up before the delayed jobs have begun")
            round_us = max(_SECOND_US, window_us // ROUNDS)
            test.values |= {
                "warmup": "auto",
                "warmup_round": time_text(round_us),
                "duration": time_text(window_us),
            }
            test.remarks.pop("duration", None)
            if runtime_us := time_us(job, "runtime"):
                most_us = max(runtime_us + time_us(job, "ramp_time"), ROUNDS * round_us)
                test.values["warmup_max"] = time_text(most_us)
            test.notes.append(
                f"{setting.text} became warmup: auto, which goes by SNIA's rule on the IOPS of "
                f"{ROUNDS} rounds, not by that limit or ss_ramp. ss_dur is then measured."
            )
            return


def _latency_target(job: FioJob, test: DraftTest) -> None:
    setting, limit_us = job.last("latency_target"), time_us(job, "latency_target", "us")
    if not (setting and limit_us):
        return
    if test.groups or test.values.keys() & {"rate", "rate_iops", "thinktime"}:
        raise setting.refusal("needs a search, which can't have a rate, a thinktime or other loads")
    if "latency_limit" in test.values:
        return
    figure = "max"
    if percentile := job.last("latency_percentile"):
        share = percentile.parse(fio_values.percentile)
        figure = "max" if share == "100" else f"p{share}"
    plain = {name: str(test.values[name]) for name in ("rw", "ioengine")}
    if one_at_a_time({**plain, "direct": bool(test.values["direct"])}):
        test.values["expect"] = {figure: f"<= {limit_us}us"}
        test.notes.append(f"{setting.text} became an expectation: fio has no depth to search here.")
        return
    test.values["latency_limit"] = {figure: re.sub("000us$", "ms", f"{limit_us}us")}
    test.values["max_depth"] = test.values.pop("iodepth")
    test.notes.append(
        f"{setting.text} became latency_limit. iofleet searches depths up to iodepth, and rates, "
        "for the most IOPS within it, and judges the latency of all targets together."
    )
