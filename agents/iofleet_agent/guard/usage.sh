# shellcheck shell=sh disable=SC2034,SC2154
# Who uses a target, and what is on it. Needs inspect.sh, layers.sh, and wipefs from util-linux.

say_open() {
    read -r command <"$process/comm"
    say open "$(node "$1") ${process##*/} $command"
}

# Every open block device, and those of the files "$@" that are open. Tests that the shell has
# built in come first, because a host may have a hundred thousand descriptors.
descriptors() {
    # The kernel gives its first PID namespace this fixed number.
    [ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || sight=container
    [ -r /proc/1/fd ] || sight=denied
    for process in /proc/[0-9]*; do
        if [ ! -r "$process/fd" ] && [ -d "$process" ]; then sight=denied; fi
        # Some systems shield init even from root. It is the one process that may go unseen.
        if [ "$process" = /proc/1 ] && [ ! -e /proc/1/ns/pid ]; then continue; fi
        for descriptor in "$process"/fd/*; do
            if [ -f "$descriptor" ] || [ -c "$descriptor" ]; then
                for file; do
                    # shellcheck disable=SC3013
                    [ "$descriptor" -ef "$file" ] && say_open "$file"
                done
            elif [ -b "$descriptor" ]; then
                say_open "$descriptor"
            elif [ "$sight" = full ] && [ ! -e "$descriptor" ] && [ -L "$descriptor" ]; then
                # Root without CAP_SYS_PTRACE may list descriptors, but not follow them.
                # A process that is just ending gives the same error, and then has none.
                case $(stat -L "$process/ns/pid" 2>&1) in
                *'Permission denied') [ -L "$descriptor" ] && sight=denied ;;
                esac
            fi
        done
    done
}

# A mapping outlives the descriptor that it was made with.
mappings() {
    for file; do
        # shellcheck disable=SC2046
        [ -e "$file" ] && set -- $(device_under "$file" | tr : ' ') $(stat -L -c %i "$file") || continue
        grep -lF -e "$(printf ' %02x:%02x %s ' "$@")" /proc/[0-9]*/maps | while read -r maps; do
            process=${maps%/*}
            say_open "$file"
        done
    done
}

# Prints the nodes that pass commands to the SCSI or NVMe drive $disk, around the block layer.
pass_through_nodes() {
    for each in "$disk"/device/scsi_generic/*; do
        [ -e "$each" ] && echo "/dev/${each##*/}"
    done
    case $disk in */nvme*n*) echo "/dev/ng${disk##*/nvme}" ;; esac
}

# Arguments: the paths that are to be written.
users() {
    subject=machine
    # udev opens a device for a moment after each writer closes it.
    udevadm settle --timeout=2 >/dev/null
    [ -r /proc/self/mountinfo ] || return
    while read -r _ _ number _ point _; do
        case $number in 0:*) ;; *) say mount "$number $point" ;; esac
    done </proc/self/mountinfo
    [ -e /proc/swaps ] && while read -r name _; do
        case $name in /*) say swap "$(node "$(printf %b "$name")")" ;; esac
    done </proc/swaps
    for backing; do
        while [ -b "$backing" ] && find_device "$(node "$backing")"; do
            # shellcheck disable=SC2046
            set -- "$@" $(pass_through_nodes)
            find_backing "$disk" || break
            set -- "$@" "$backing"
        done
    done
    sight=full
    descriptors "$@"
    mappings "$@"
    say sight "$sight"
}

# Arguments: how the device is related to the target, and its sysfs directory.
relative() {
    read -r number <"$2/dev"
    say relative "$number $1 $(basename "$2")"
    for holder in "$2"/holders/*; do
        if [ -e "$holder" ] || [ -L "$holder" ]; then say holder "$number $(basename "$holder")"; fi
    done
}

# Each comes with the number of zero bytes in its sector, which tells a header from noise.
signatures() {
    found=$(wipefs --no-act --parsable "$path") || return
    echo "$found" | while IFS=, read -r offset _ _ type; do
        case $offset in 0x*) ;; *) continue ;; esac
        # Counted by what is left, so that a failed read doesn't pass for noise.
        kept=$(dd if="$path" bs=512 count=1 skip=$((offset / 512)) | tr -d '\000' | wc -c)
        say signature "${type:-unknown} $((512 - kept))"
    done
    # util-linux before 2.33 doesn't know BlueStore.
    label=$(dd if="$path" bs=22 count=1 | tr -d '\000')
    [ "$label" = 'bluestore block device' ] && say signature ceph_bluestore 512
    say probed yes
}

# The kernel refuses an O_EXCL open of a device that is claimed in any way, in any namespace. No
# shell tool opens one for its own sake, but wipefs does before it erases. It is held back twice:
# by --no-act, and by a type that doesn't exist.
claim() {
    if complaint=$(wipefs --no-act --all --types iofleet "$path" 2>&1); then
        say claim free
    else
        say claim "$complaint"
    fi
}

# For the loop device $disk and any beneath it: the signatures that an offset hides, the claims
# on the other devices that lead to the same file, and the space that the file's holes will take.
beneath_loops() (
    target=$subject
    while find_backing "$disk"; do
        path=$backing
        lower=$backing_node
        subject=$target/$lower
        read -r offset <"$disk/loop/offset"
        [ "$offset" = 0 ] || signatures
        [ ! -b "$path" ] || claim
        for other in /sys/block/loop*; do
            [ "${other##*/}" != "${disk##*/}" ] || continue
            find_backing "$other" && [ "$backing_node" = "$lower" ] || continue
            read -r number <"$other/dev"
            (subject=$target/$number && path=/dev/${other##*/} && claim)
        done
        if [ -f "$path" ]; then
            subject=$target/image
            say size "$(stat -L -c %s "$path")"
            say allocated $(($(stat -L -c '%b * %B' "$path")))
            file_system "$path"
        fi
        [ -b "$path" ] && find_device "$lower" || break
    done
)

# Arguments: subject and path.
guard() {
    select_target "$1" "$2"
    if [ -b "$path" ] && find_device "$(node "$path")"; then
        relative self "$device"
        [ "$disk" = "$device" ] || relative disk "$disk"
        for part in "$device"/*; do
            [ -e "$part/partition" ] && [ ! -L "$part" ] && relative partition "$part"
        done
        for each in $(pass_through_nodes); do
            [ -e "$each" ] && say pass_through "$(node "$each") $each"
        done
        signatures
        claim
        beneath_loops
    elif [ -f "$path" ]; then
        signatures
    fi
}
