"""What becomes of each of fio's options. One that is not listed here is refused as unknown."""

from __future__ import annotations

from iofleet_agent.contract.options import ASYNCHRONOUS_ENGINES, SYNCHRONOUS_ENGINES


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Other systems' native asynchronous engines become Linux's.
ENGINES = {name: name for name in (*ASYNCHRONOUS_ENGINES, *SYNCHRONOUS_ENGINES)} | {
    "aio": "libaio",
    "windowsaio": "libaio",
    "solarisaio": "libaio",
}

# These reach the spec under their own names.
FLAGS = _names("invalidate norandommap scramble_buffers zero_buffers")
COUNTS = _names(
    "fsync fdatasync iodepth_low iodepth_batch_submit iodepth_batch_complete_min "
    "iodepth_batch_complete_max buffer_compress_percentage buffer_compress_chunk "
    "dedupe_percentage thinktime_blocks randseed"
)
WORDS = _names("rate_process random_generator fadvise_hint cpus_allowed_policy")
ENGINE_FLAGS = _names("hipri fixedbufs registerfiles sqthread_poll")
# These are worked into the spec.
TRANSLATED = _names(
    "name stonewall kb_base rw rwmixread rwmixwrite percentage_random random_distribution bs "
    "bssplit bsrange blockalign ioengine iodepth numjobs direct buffered sync randrepeat "
    "refill_buffers rate rate_iops thinktime cpus_allowed cpumask filename directory nrfiles size "
    "filesize offset offset_increment runtime ramp_time time_based loops io_size number_ios "
    "fill_device startdelay"
)

COMMANDS = _names("exec_prerun exec_postrun program arguments profile")
LOGS = _names("write_bw_log write_lat_log write_iops_log write_hist_log")
PATHS = LOGS | _names(
    "write_iolog read_iolog replay_redirect merge_blktrace_file opendir cgroup dp_scheme "
    "ioscheduler spdk_conf spdk_json_conf"
)

# By the reason why a load is the same without them.
HARMLESS = {
    "no effect but on fio's report": _names(
        "description group_reporting new_group stats per_job_logs log_entries log_avg_msec "
        "log_hist_msec log_hist_coarseness log_window_value log_max_value log_offset log_prio "
        "log_issue_time log_compression log_compression_cpus log_store_compressed log_unix_epoch "
        "log_alternate_epoch log_alternate_epoch_clock_id block_error_percentiles bwavgtime "
        "iopsavgtime clat_percentiles lat_percentiles slat_percentiles percentile_list disk_util "
        "significant_figures unified_rw_reporting unit_base error_dump job_start_clock_id comm"
    ),
    "iofleet always times every I/O, which costs a little CPU": _names(
        "gtod_reduce gtod_cpu disable_lat disable_clat disable_slat disable_bw clocksource"
    ),
    "jobs always run as threads, and end together": _names(
        "thread exitall exit_what exitall_on_error"
    ),
    "targets are made and filled beforehand and then kept, so every write is an overwrite": _names(
        "overwrite fallocate create_serialize create_fsync create_on_open allow_file_create "
        "allow_mounted_write unlink unique_filename filename_format"
    ),
    "a last flush would come after the measured window": _names("end_fsync end_syncfs"),
    "tuning for a feature that is not in use": _names(
        "do_verify verify_fatal verify_dump verify_interval verify_offset verify_async "
        "verify_backlog verify_backlog_batch verify_state_save verifysort rate_cycle "
        "latency_window latency_percentile latency_run steadystate_duration "
        "steadystate_ramp_time steadystate_check_interval rwmixcycle hugepage-size"
    ),
}

# These change the load in ways that a spec can't say.
UNSUPPORTED = _names(
    "wait_for filetype lockfile rw_sequencer serialize_overlap io_submit_mode file_append "
    "offset_align num_range bs_unaligned bs_is_seq_rand allrandrepeat softrandommap sprandom "
    "percentage_sequential openfiles file_service_type write_barrier sync_file_range atomic "
    "verify_only ramp_size mem iomem_align verify verify_pattern verify_state_load "
    "experimental_verify trim_percentage trim_verify_zero trim_backlog trim_backlog_batch "
    "read_iolog_chunked replay_no_stall replay_scale replay_align replay_time_scale replay_skip "
    "zonemode zonesize zonecapacity zonerange zoneskip read_beyond_wp max_open_zones "
    "job_max_open_zones zone_reset_threshold zone_reset_frequency fdp dataplacement plids fdp_pli "
    "lockmem nice prio prioclass priohint thinktime_spin thinkcycles thinktime_blocks_type "
    "thinktime_iotime rate_min rate_iops_min rate_ignore_thinktime max_latency latency_target "
    "write_hint create_only pre_read numa_cpu_nodes numa_mem_policy fsync_on_close "
    "unlink_each_loop buffer_pattern dedupe_global dedupe_mode dedupe_working_set_percentage "
    "continue_on_error ignore_error cgroup_weight cgroup_nodelete uid gid flow_id flow "
    "flow_watermark flow_sleep steadystate userspace_reap nowait sqthread_poll_cpu nonvectored "
    "uncached force_async cmd_type hipri_percentage cmdprio_percentage cmdprio_class cmdprio "
    "cmdprio_bssplit"
)
# Of those, values besides 0 and none that are fio's defaults, and so ask for nothing.
DEFAULTS = {
    "file_service_type": "roundrobin",
    "io_submit_mode": "inline",
    "mem": "malloc",
    "rw_sequencer": "sequential",
}
NO_NEUTRAL_ZERO = _names("buffer_pattern verify_pattern numa_cpu_nodes wait_for")
INSTEAD = {
    "verify": "a spec checks data with verify: true",
    "latency_target": "a spec searches with latency_limit",
    "steadystate": "a spec waits for it with warmup: auto",
    "wait_for": "stonewall runs sections in turn",
}

CARRIED = FLAGS | COUNTS | WORDS | ENGINE_FLAGS | TRANSLATED
KNOWN = CARRIED.union(COMMANDS, PATHS, UNSUPPORTED, *HARMLESS.values())
