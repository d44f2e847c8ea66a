"""What becomes of each of fio's options. One that is not listed here is refused as unknown."""

from __future__ import annotations

from iofleet_agent.contract.options import ASYNCHRONOUS_ENGINES, SYNCHRONOUS_ENGINES


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Other systems' native asynchronous engines become Linux's.
ENGINES = {name: name for name in (*ASYNCHRONOUS_ENGINES, *SYNCHRONOUS_ENGINES, "rbd")} | {
    "aio": "libaio",
    "windowsaio": "libaio",
    "solarisaio": "libaio",
}

# These reach the spec under their own names.
FLAGS = names(
    "invalidate norandommap scramble_buffers zero_buffers hipri fixedbufs registerfiles "
    "sqthread_poll atomic dedupe_global"
)
COUNTS = names(
    "fsync fdatasync iodepth_low iodepth_batch_submit iodepth_batch_complete_min "
    "iodepth_batch_complete_max buffer_compress_percentage buffer_compress_chunk "
    "dedupe_percentage dedupe_working_set_percentage thinktime_blocks randseed prio prioclass "
    "cmdprio cmdprio_class cmdprio_percentage"
)
WORDS = names(
    "rate_process random_generator fadvise_hint cpus_allowed_policy numa_cpu_nodes "
    "numa_mem_policy dedupe_mode"
)
# Of those, the ones that a spec leaves out rather than turns off.
OFF_AT_ZERO = names(
    "hipri fixedbufs registerfiles sqthread_poll atomic prioclass cmdprio_class cmdprio_percentage"
)
# These only tell files apart, so their variables need no values.
FREE_TEXT = names("filename directory filename_format name pool rbdname")
# These are worked into the spec.
TRANSLATED = FREE_TEXT | names(
    "stonewall wait_for kb_base rw rw_sequencer rwmixread rwmixwrite percentage_random "
    "random_distribution bs bssplit bsrange bs_unaligned blockalign ioengine iodepth numjobs "
    "direct buffered sync lockmem randrepeat refill_buffers rate rate_iops thinktime "
    "io_submit_mode cmdprio_bssplit cpus_allowed cpumask nrfiles size filesize offset "
    "offset_increment runtime ramp_time time_based loops io_size number_ios fill_device "
    "startdelay create_only verify verify_pattern steadystate steadystate_duration latency_target "
    "latency_percentile"
)

COMMANDS = names(
    "exec_prerun exec_postrun program arguments profile trigger trigger-remote trigger-file "
    "trigger-timeout"
)
PATHS = names(
    "read_iolog replay_redirect merge_blktrace_file opendir cgroup dp_scheme ioscheduler "
    "spdk_conf spdk_json_conf remote-config"
)

# By the reason why a load is the same without them.
HARMLESS = {
    "no effect but on fio's report": names(
        "description group_reporting new_group stats block_error_percentiles bwavgtime "
        "iopsavgtime clat_percentiles lat_percentiles slat_percentiles percentile_list disk_util "
        "significant_figures unified_rw_reporting unit_base error_dump job_start_clock_id comm"
    ),
    "no log is written, as iofleet keeps its own series": names(
        "write_bw_log write_lat_log write_iops_log write_hist_log write_iolog per_job_logs "
        "log_entries log_avg_msec log_hist_msec log_hist_coarseness log_window_value "
        "log_max_value log_offset log_prio log_issue_time log_compression log_compression_cpus "
        "log_store_compressed log_unix_epoch log_alternate_epoch log_alternate_epoch_clock_id"
    ),
    "iofleet always times every I/O, which costs a little CPU": names(
        "gtod_reduce gtod_cpu disable_lat disable_clat disable_slat disable_bw clocksource"
    ),
    "they tune fio's own use of CPU and memory, and send the same I/Os": names(
        "userspace_reap nice iomem_align hugepage-size sqthread_poll_cpu busy_poll"
    ),
    "jobs always run as threads, and end together": names(
        "thread threads exitall exit_what exitall_on_error"
    ),
    "targets are made and filled beforehand and then kept, so every write is an overwrite": names(
        "overwrite fallocate create_serialize create_fsync create_on_open allow_file_create "
        "allow_mounted_write unlink unique_filename filetype"
    ),
    "a target is one file, which stays open": names("openfiles file_service_type"),
    "the workers file says how to reach Ceph": names("clientname clustername"),
    "a last flush would come after the measured window": names("end_fsync end_syncfs"),
    "they only make fio give up; bound a figure with expect": names(
        "rate_min rate_iops_min rate_cycle max_latency"
    ),
    "an I/O error fails the step": names("continue_on_error ignore_error"),
    "iofleet has its own way to check data, to search, and to find a steady state": names(
        "do_verify verify_fatal verify_dump verify_interval verify_offset verify_async "
        "verify_async_cpus verify_backlog verify_backlog_batch verify_state_save verifysort "
        "verifysort_nr verify_write_sequence verify_header_seed verify_pattern_interval "
        "experimental_verify latency_window latency_run steadystate_ramp_time "
        "steadystate_check_interval"
    ),
    "no effect in today's fio": names("rwmixcycle flow_watermark"),
    "tuning for a feature that is not in use": names(
        "flow_id flow_sleep spr_op spr_num_regions spr_cs random_sequence_stride read_beyond_wp "
        "zonecapacity max_open_zones job_max_open_zones zone_reset_threshold zone_reset_frequency "
        "ignore_zone_limits recover_zbd_write_error write_zone_remainder plids fdp_pli "
        "plid_select fdp_pli_select trim_verify_zero trim_backlog trim_backlog_batch "
        "read_iolog_chunked replay_no_stall replay_scale replay_align replay_time_scale "
        "replay_skip cgroup_weight cgroup_nodelete"
    ),
}

# By what they do, those that change the load in a way that a spec can't say.
_BEYOND = {
    "makes fio walk zones, which iofleet can't keep within the bytes that were offered": names(
        "zonemode zonesize zonerange zoneskip"
    ),
    "ties the pace of jobs to one another, while groups run freely or at a rate": names("flow"),
    "fills a drive once, which is no timed load (a spec has precondition: snia)": names("sprandom"),
    "checks data that an earlier run wrote, and iofleet checks only its own": names(
        "verify_only verify_state_load"
    ),
    "needs NVMe's data placement or protection, which iofleet's engines lack": names(
        "fdp dataplacement data_placement cmd_type md_per_io_size pi_act pi_chk apptag apptag_mask"
    ),
    "makes files grow or go, and a target keeps its size": names("file_append unlink_each_loop"),
    "changes the load in a way that a spec can't say": names(
        "lockfile serialize_overlap offset_align num_range bs_is_seq_rand softrandommap "
        "percentage_sequential write_barrier sync_file_range ramp_size mem verify_policy "
        "trim_percentage priohint thinktime_spin thinkcycles thinktime_blocks_type "
        "thinktime_iotime rate_ignore_thinktime write_hint pre_read fsync_on_close buffer_pattern "
        "uid gid nowait nonvectored uncached force_async hipri_percentage"
    ),
}
UNSUPPORTED = {name: why for why, each in _BEYOND.items() for name in each}
# Of those, values besides 0 and none that are fio's defaults, and so ask for nothing.
DEFAULTS = {"mem": "malloc", "thinktime_blocks_type": "complete", "num_range": "1"}
NO_NEUTRAL_ZERO = names("buffer_pattern")

CARRIED = FLAGS | COUNTS | WORDS | TRANSLATED
KNOWN = CARRIED.union(COMMANDS, PATHS, UNSUPPORTED, *HARMLESS.values())
