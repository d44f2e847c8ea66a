# shellcheck shell=sh disable=SC2154
# Whether memory, a loop device, a zvol or FUSE lies beneath a target. Needs inspect.sh and layers.sh.

# Arguments: a device's sysfs directory.
medium_of_device() (
    cd -P "$1" || return
    [ ! -e partition ] || cd ..
    case ${PWD##*/} in
    ram[0-9]* | zram[0-9]* | nullb[0-9]*) say medium memory ;;
    zd[0-9]*) say medium indirect ;;
    esac
    # A null device that was made through configfs may have any name.
    [ ! -d "/sys/kernel/config/nullb/${PWD##*/}" ] || say medium memory
    for member in "$PWD"/slaves/*; do
        [ -e "$member" ] && medium_of_device "$member"
    done
    find_backing "$PWD" || return
    say medium indirect
    if [ -b "$backing" ]; then
        medium_of_device "/sys/dev/block/$backing_node"
    elif [ -e "$backing" ]; then
        medium_of_file "$backing"
    else
        medium_of_lost_file
    fi
)

# A loop device's file was deleted, or never had a name. Its file system may still be mounted.
medium_of_lost_file() {
    case $backing in /memfd:*) say medium memory ;; esac
    case $backing_node in file:*) number=${backing_node#file:} ;; *) return ;; esac
    number=$(major_minor "${number%:*}")
    while read -r _ _ mounted _ point _; do
        [ "$mounted" = "$number" ] || continue
        medium_of_file "$(printf %b "$point")"
        return
    done </proc/self/mountinfo
    medium_of_device "/sys/dev/block/$number"
}

# Arguments: a file or a directory.
medium_of_file() {
    case $(stat -f -c %t "$1") in
    # tmpfs, ramfs and hugetlbfs.
    1021994 | 858458f6 | 958458f6) say medium memory ;;
    # overlayfs doesn't tell which of its layers has a file.
    794c7630) return ;;
    65735546) say medium indirect ;;
    # btrfs has a number of its own, and may have several devices.
    9123683e)
        source=$(df -P "$1" | { read -r _ && read -r source _ && readlink -f "$source"; })
        for named in /sys/fs/btrfs/*/devices/"${source##*/}"; do
            for each in "${named%/*}"/*; do medium_of_device "$each"; done
        done
        ;;
    esac
    medium_of_device "/sys/dev/block/$(device_under "$1")"
}

# It follows `inspect`, which selects the target.
medium() {
    if [ -b "$path" ]; then
        medium_of_device "/sys/dev/block/$(node "$path")"
    elif [ -f "$path" ]; then
        medium_of_file "$path"
    elif [ ! -e "$path" ] && [ ! -L "$path" ]; then
        # A mistyped device's name is no file on the tmpfs of /dev.
        case $place in absent | system) ;; *) medium_of_file "$directory" ;; esac
    fi
}
