# shellcheck shell=sh
# What a target is. Needs POSIX sh, and coreutils or busybox.
#
# These scripts only define functions; observations.py appends the calls. Lines that are comments are
# dropped before sending. An observation is "SUBJECT KEY VALUE" and a NUL, which no value can hold.

export LC_ALL=C PATH="${PATH:-/usr/bin}:/usr/bin:/bin:/usr/sbin:/sbin"
subject=machine

say() { printf '%s %s\000' "$subject" "$*"; }

# Arguments: the programs that the following calls need.
machine() {
    say os "$(uname -s)"
    say_line boot_id /proc/sys/kernel/random/boot_id
    for tool; do
        command -v "$tool" >/dev/null || say lacks "$tool"
    done
    while read -r key value _; do
        [ "$key" = MemTotal: ] && say memory_kib "$value"
    done </proc/meminfo
}

# Arguments: a key, and a file of one line. It starts no process, as there may be hundreds.
say_line() {
    read -r line <"$2" && say "$1" "$line"
}

# This shell has the affinity that fio's jobs will inherit.
processors() {
    while read -r key value; do
        [ "$key" = Cpus_allowed_list: ] && say cpus_allowed "$value"
    done </proc/self/status
    say_line cpus_online /sys/devices/system/cpu/online
    for each in /sys/devices/system/node/node[0-9]*; do
        say_line "node_cpus ${each##*/node}" "$each/cpulist"
    done
    for each in /sys/devices/system/cpu/cpu[0-9]*; do
        say_line core_cpus "$each/topology/thread_siblings_list"
    done
}

# What tells a device or file from all others, under whatever name.
node() {
    if [ -b "$1" ]; then
        # shellcheck disable=SC2046
        set -- $(stat -L -c '0x%t 0x%T' "$1")
        [ -n "$2" ] && printf '%d:%d' "$1" "$2"
    else
        stat -L -c 'file:%d:%i' "$1"
    fi
}

# Sets $device to the sysfs directory of MAJOR:MINOR, and $disk to that of its whole disk.
find_device() {
    [ -r "/sys/dev/block/$1/size" ] || return
    device=$(readlink -f "/sys/dev/block/$1")
    disk=$device
    if [ -e "$device/partition" ]; then disk=$(dirname "$device"); fi
}

# Inodes are reused, so a file's stamp adds its birth time, or else its inode's generation.
stamp() {
    born=$(stat -L -c %.9W "$path")
    case $born in
    [1-9]*) ;;
    *) born=g$(lsattr -v "$real" | cut -d ' ' -f 1) ;;
    esac
    echo "$(stat -L -c %i "$path")/$born"
}

# What must stay the same between the guard's inspection and a discard.
instance() {
    if [ -b "$path" ]; then
        echo "$(node "$path")/$(cat "/sys/dev/block/$(node "$path")/diskseq")"
    else
        echo "$(node "$path")/$(stamp)"
    fi
}

# The kernel's count of the sectors written to $device, after what that count belongs to: it starts
# again at a boot, and when a device is attached.
say_written() {
    read -r boot </proc/sys/kernel/random/boot_id
    read -r _ _ _ _ _ _ written _ <"$device/stat" && say written "$boot/$1 $written"
}

# Says the NUMA node of each drive behind the sysfs directory $1, or -1.
numa_nodes() (
    at=$(readlink -f "$1")
    [ -e "$at/partition" ] && at=${at%/*}
    # The members of a RAID or mapped volume, and the controllers of a multipath NVMe namespace.
    for member in "$at"/slaves/* "$at"/device/nvme*/numa_node; do
        [ -e "$member" ] || continue
        numa_nodes "${member%/numa_node}"
        at=
    done
    [ -n "$at" ] || return
    while [ -n "$at" ] && [ ! -e "$at/numa_node" ]; do at=${at%/*}; done
    say_line numa_node "$at/numa_node" || say numa_node -1
)

# Sets $path, $real and $marker.
select_target() {
    subject=$1
    path=$2
    real=$(readlink -f "$path")
    marker=$real.iofleet
}

modified() { TZ=UTC0 stat -L -c %y "$path"; }

# Sets $marked_stamp, $marked_size, $marked_state and $marked_time. The last is when iofleet's last
# write ended. It is empty while one runs, and if its end was not seen.
read_marker() {
    [ -f "$marker" ] && [ ! -L "$marker" ] || return
    read -r magic marked_stamp marked_size marked_state marked_time <"$marker"
    [ "$magic" = iofleet-scratch-file ]
}

marker_is_foreign() {
    { [ -e "$marker" ] || [ -L "$marker" ]; } && ! read_marker
}

# A copy over our file keeps its stamp, so the size must match too. An empty file holds nothing.
was_made() {
    [ -f "$path" ] && read_marker && [ "$marked_stamp" = "$(stamp)" ] || return
    [ "$(stat -c %u "$marker")" = "$(stat -L -c %u "$path")" ] || return
    [ ! -s "$path" ] || [ "$marked_size" = "$(stat -L -c %s "$path")" ]
}

is_ours() {
    was_made || return
    [ ! -s "$path" ] || [ -z "$marked_time" ] || [ "$marked_time" = "$(modified)" ]
}

# Sets $directory, and $place to "free" if the missing $path may be made.
find_place() {
    directory=$(dirname "$path")
    place=free
    [ -w "$directory" ] || place=unwritable
    marker_is_foreign && place=marker
    [ -d "$directory" ] && [ -n "$real" ] || place=absent
    for name in "$path" "$real"; do
        case $name in /dev/* | /proc/* | /sys/*) place=system ;; esac
    done
}

major_minor() { echo "$((($1 >> 8) & 4095)):$((($1 & 255) | (($1 >> 12) & 1048320)))"; }

# Prints MAJOR:MINOR of the file system that holds $1.
device_under() {
    number=$(stat -L -c %d "$1") && major_minor "$number"
}

file_system() {
    say file_system "$(stat -L -c %d "$1")"
    # Blocks in all, blocks free, and bytes per block.
    say space "$(stat -f -c '%b %a %S' "$1")"
    say file_system_magic "$(stat -f -c %t "$1")"
    df -P "$1" | {
        read -r _ && read -r source _ _ _ _ point || exit
        say source "$source"
        say within "${real#"$point"}"
    }
    # busybox has a fallocate that can't.
    case $(fallocate --help 2>&1) in *--punch-hole*) say discarder yes ;; esac
    find_device "$(device_under "$1")" || return
    say sector "$(cat "$disk/queue/logical_block_size")"
    numa_nodes "$disk"
}

# Arguments: dd's. Says nothing if it fails for another reason, such as a dd without the flag.
try_direct() {
    if complaint=$(dd "$@" count=0 2>&1); then
        say direct yes
    else
        case $complaint in *': Invalid argument'*) say direct no ;; esac
    fi
}

inspect_block() {
    say kind block
    find_device "$(node "$path")" || return
    size=$(($(cat "$device/size") * 512))
    say size "$size"
    say device "$(node "$path")"
    say sector "$(cat "$disk/queue/logical_block_size")"
    say read_only "$(cat "$device/ro")"
    say_line zoned "$disk/queue/zoned"
    say_line discard_bytes "$disk/queue/discard_max_bytes"
    command -v blkdiscard >/dev/null && say discarder yes
    numa_nodes "$disk"
    [ "$disk" = "$device" ] || say partition "$(cat "$device/partition")"
    # WWIDs first: the namespaces of an NVMe drive share its serial.
    named=
    for name in wwid device/wwid dm/uuid md/uuid serial device/serial; do
        [ -e "$disk/$name" ] && named=yes && say identity "$(cat "$disk/$name")"
    done
    say identity "$(tail -c +5 "$disk/device/vpd_pg80" | tr -d '\000')"
    [ -z "$named" ] || beginning
}

inspect_file() {
    say kind file
    size=$(stat -L -c %s "$path")
    say size "$size"
    say device "$(device_under "$path")"
    say allocated $(($(stat -L -c '%b * %B' "$path")))
    say stamp "$(stamp)"
    file_system "$path"
    say modified "$(modified)"
    if is_ours; then
        say ours "$marked_state"
        [ -z "$marked_time" ] || say untouched yes
    elif was_made; then
        say reused yes
    fi
}

# A digest of the first MiB of the device's disk, unless that is blank.
beginning() {
    set -- if="/dev/${disk##*/}" bs=1048576 count=1
    [ "$disk" != "$device" ] || set -- if="$path" bs=1048576 count=1
    digest=$({ dd "$@" iflag=direct || dd "$@"; } | tr -d '\000\377' | md5sum)
    case $digest in d41d8cd98f00b204e9800998ecf8427e*) ;; *) say beginning "${digest%% *}" ;; esac
}

# Arguments: subject, path, "thorough" or "quick", and "make" if a missing file is to be made.
inspect() {
    select_target "$1" "$2"
    size=
    if [ -b "$path" ] || [ -f "$path" ]; then
        if [ -b "$path" ]; then inspect_block; else inspect_file; fi
        say node "$(node "$path")"
        which=$(instance)
        say instance "$which"
        [ ! -b "$path" ] || say_written "$which"
        [ -w "$path" ] && say may_write yes
        complaint=$(dd if="$path" of=/dev/null bs=512 count=1 2>&1) || say unreadable "$complaint"
        [ "$3" = thorough ] || return
        try_direct if="$path" of=/dev/null iflag=direct
    elif [ -e "$path" ]; then
        say kind other
        say type "$(stat -L -c %F "$path")"
    elif [ -L "$path" ]; then
        say kind dangling
    else
        say kind missing
        find_place
        say place "$place"
        case $place in absent | system) return ;; esac
        say device "$(device_under "$directory")"
        say future_node "$(node "$directory")/${real##*/}"
        [ "$place $3 $4" = "free thorough make" ] || return
        file_system "$directory"
        trial=$(mktemp "$directory/.iofleet-XXXXXX") || return
        try_direct if=/dev/null of="$trial" oflag=direct
        rm -f "$trial"
    fi
}
