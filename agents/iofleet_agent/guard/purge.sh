# shellcheck shell=sh disable=SC2154
# Discarding a range of a target. Needs inspect.sh, and blkdiscard or fallocate from util-linux.

# Arguments: offset and length. Unforced, blkdiscard opens the device exclusively where it can.
discard_piece() {
    if [ -b "$path" ]; then
        blkdiscard -o "$1" -l "$2" "$path"
    else
        fallocate --punch-hole --keep-size -o "$1" -l "$2" "$path"
    fi
}

# Arguments: subject, path, the instance that the guard saw, first byte, end, bytes in a piece, and
# the seconds after which no piece is begun.
purge() {
    select_target "$1" "$2"
    reached=$4
    deadline=$(($(date +%s) + $7))
    while [ "$reached" -lt "$5" ]; do
        if [ "$(instance)" != "$3" ]; then
            say complaint "it is no longer the one that was checked"
            break
        fi
        length=$(($5 - reached))
        [ "$length" -le "$6" ] || length=$6
        if ! complaint=$(discard_piece "$reached" "$length" 2>&1); then
            say complaint "${complaint:-no reason was given}"
            break
        fi
        reached=$((reached + length))
        [ "$(date +%s)" -lt "$deadline" ] || break
    done
    say reached "$reached"
}
