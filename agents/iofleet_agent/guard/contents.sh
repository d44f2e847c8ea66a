# shellcheck shell=sh disable=SC2154
# Whether a target was ever written. Needs inspect.sh. Its map needs filefrag, awk and timeout.

# Arguments: the numbers of blocks. Prints a letter for each byte: z for zeros, f for ones, else x.
letters_of() {
    for block; do
        set -- if="$path" bs=4096 count=1 skip="$block"
        dd "$@" iflag=direct || dd "$@"
    done | tr '\000\377\001-\376' zfx
}

say_sample() {
    case ${#1}:$1 in
    4096:*x*) say sample data ;;
    4096:*f*) say sample ones ;;
    4096:*) say sample zeros ;;
    *) say sample unreadable ;;
    esac
}

# Says what 16 blocks, spread over $1 bytes, hold: zeros, ones or data. Discarded blocks read as
# either of the first two. A target with fewer blocks has each one sampled once.
sample() {
    last=$(($1 / 4096 - 1))
    previous=-1
    set --
    for step in 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do
        block=$((last * step / 15))
        [ "$last" -ge 0 ] && [ "$block" -gt "$previous" ] || continue
        previous=$block
        set -- "$@" "$block"
    done
    # Processes are most of what an inspection costs, so blocks are read singly only if one fell short.
    rows=$(letters_of "$@" | fold -w 4096)
    if [ "${#rows}" = $((4097 * $# - 1)) ]; then
        for row in $rows; do say_sample "$row"; done
    else
        for block; do say_sample "$(letters_of "$block")"; done
    fi
    say sampled yes
}

# Arguments: a number of bytes, and filefrag's options. Prints how far into those bytes the map was
# followed, and how many on the way are in no written extent. It gives up on a very long map.
follow_map() {
    end=$1
    shift
    timeout 3 filefrag -v -b1 "$@" "$path" | awk -F '[:. ]+' -v end="$end" '
        /^ *[0-9]+: *[0-9]+\.\. *[0-9]+: *[0-9]+\.\. *[0-9]+: *[0-9]+:/ {
            sub(/^ +/, "")
            from = $2 + 0 > at + 0 ? $2 + 0 : at + 0
            to = $3 + 1 < end + 0 ? $3 + 1 : end + 0
            if (to > from && $0 !~ /unwritten/) written += to - from
            if (to > at + 0) at = to
            if (at >= end + 0 || ++extents >= 50000) exit
        }
        /: [0-9]+ extents? found/ { at = end }
        END { printf "%.0f %.0f", at, at - written }'
}

# Data that waits in the page cache is not on the map yet, so gaps count only after a flush.
map_extents() {
    now=$(date +%s)
    # All of a worker's files share these seconds, well within the script's time-out.
    [ "$now" -lt "${maps_until:=$((now + 10))}" ] || return
    map=$(follow_map "$1")
    [ "${map#* }" = 0 ] || map=$(follow_map "$1" -s)
    say map "$map"
}

# Arguments: the bytes that are offered, or 0 for all. It follows `inspect`, which sets $size.
contents() {
    [ "${size:-0}" -gt 0 ] || return
    [ "$1" -gt 0 ] && [ "$1" -lt "$size" ] && size=$1
    sample "$size"
    [ -f "$path" ] || return
    # ext4, XFS, btrfs and overlayfs. Others have no map, or one that leaves data out.
    case $(stat -f -c %t "$path") in ef53 | 58465342 | 9123683e | 794c7630) map_extents "$size" ;; esac
}
