# shellcheck shell=sh disable=SC2154
# Samples of what a write would destroy. Needs inspect.sh.

# Arguments: a first piece of 256 KiB, and a number of them. Says the first sector there that is
# not all zeros, or else the last.
first_sector() {
    at=$(($1 * 512))
    text=$(dd if="$path" bs=512 skip="$at" count=1 | base64)
    case $text in
    *[B-Za-z0-9+/]*) ;;
    *)
        run=$(($2 * 262144))
        set -- if="$path" bs=262144 skip="$1" count="$2"
        # cmp is several times quicker, but can only say yes. For tr, any other byte becomes the
        # end of a line, and so does a failed read.
        if dd "$@" iflag=direct | cmp -s -n "$run" - /dev/zero; then
            say sector_at $((at * 512 + run - 512)) "$text"
            return
        fi
        run=$({ dd "$@" iflag=direct || dd "$@" || echo; } | tr -c '\000' '\n' | head -n 1 | wc -c)
        at=$((at + (run - 1) / 512))
        text=$(dd if="$path" bs=512 skip="$at" count=1 | base64)
        ;;
    esac
    # A sector that ends in zeros may be too little to know fio's data by.
    case $text in
    *[B-Za-z0-9+/]*AAAAAAA=) text=$(dd if="$path" bs=512 skip="$at" count=4 | base64) ;;
    esac
    say sector_at $((at * 512)) "$text"
}

# Arguments: stretches, each as FIRST:COUNT in pieces of 256 KiB. Whether all of their bytes below
# $size are zeros. A failed read leaves too few.
all_zeros() {
    total=0
    for each; do
        end=$(((${each%:*} + ${each#*:}) * 262144))
        total=$((total + (end < size ? end : size) - ${each%:*} * 262144))
    done
    for each; do
        dd if="$path" bs=262144 skip="${each%:*}" count="${each#*:}" iflag=direct || exit
    done | cmp -s -n "$total" - /dev/zero
}

# Arguments: subject, path, and the bytes that are offered, or 0 for all. It looks at 16 stretches
# of up to 4 MiB, or 32 MiB for the first, and at the end.
sample_sectors() {
    select_target "$1" "$2"
    if [ -b "$path" ]; then
        find_device "$(node "$path")" || return
        size=$(($(cat "$device/size") * 512))
        # Beyond the offer, a device's data is not at stake.
        [ "$3" -gt 0 ] && [ "$3" -lt "$size" ] && size=$3
    else
        # A file's time of modification tells more, where the marker has it.
        is_ours && [ -z "$marked_time" ] || return
        size=$(stat -L -c %s "$path")
    fi
    pieces=$(((size + 262143) / 262144))
    step=$(((pieces + 15) / 16))
    piece=0
    set --
    while [ "$piece" -lt "$pieces" ]; do
        next=$(((piece / step + 1) * step))
        for mark in 1 4 $((pieces - 1)); do
            [ "$piece" -lt "$mark" ] && [ "$mark" -lt "$next" ] && next=$mark
        done
        # Data that doesn't begin at a device's start mostly begins soon after it.
        most=$((piece <= 4 ? 128 : 16))
        set -- "$@" "$piece:$((next - piece < most ? next - piece : most))"
        piece=$next
    done
    # Processes are most of the cost, and a blank drive takes one for each stretch this way.
    if all_zeros "$@"; then
        say sector_at 0 AA==
    else
        for each; do first_sector "${each%:*}" "${each#*:}"; done
    fi
    say sectors_sampled "$(instance)"
}

# Arguments: as for sample_sectors. What a buffered write left in the cache is not counted yet.
after_write() {
    sync "$2"
    sample_sectors "$@" && say_written "$(instance)"
}
