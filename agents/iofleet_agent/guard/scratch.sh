# shellcheck shell=sh disable=SC2154,SC3067
# Making scratch files and their markers. Needs inspect.sh. Each function checks again that the file
# is missing or ours, since it may have changed after the last inspection.

# Arguments: size, state, and the file's time if no write is to follow. With noclobber, a redirection is an exclusive create.
write_marker() {
    draft=$marker.$$
    (set -C && true >"$draft") || return
    # Root may write to another user's file, whose marker must have the same owner.
    [ -O "$path" ] || chown -h "$(stat -L -c %u "$path")" "$draft"
    echo "iofleet-scratch-file $(stamp 2>/dev/null) $*" >>"$draft" &&
        mv -f "$draft" "$marker" && return
    rm -f "$draft"
    return 1
}

# The file is empty whenever its marker changes size, so that it stays ours after a crash.
make_sparse() {
    if [ -e "$path" ] || [ -L "$path" ]; then
        is_ours || { echo "it is no longer the file that iofleet made" && return 1; }
        [ "$marked_size" = "$1" ] || truncate -s 0 "$path" || return
        write_marker "$1" unfilled || return
    else
        find_place
        [ "$place" = free ] || { echo "its directory has changed" && return 1; }
        (set -C && true >"$path") && [ -f "$path" ] || return
        write_marker "$1" unfilled || { rm -f "$path" && return 1; }
    fi
    truncate -s "$1" "$path"
}

record_filled() {
    if was_made && [ "$marked_size" = "$1" ]; then
        write_marker "$1" filled
    else
        echo "it changed during the fill" && return 1
    fi
}

forget_fill() {
    is_ours || { echo "it is no longer the file that iofleet made" && return 1; }
    write_marker "$marked_size" unfilled
}

begin_write() {
    is_ours || { echo "it is no longer the file that iofleet made" && return 1; }
    [ -z "$marked_time" ] || write_marker "$marked_size" "$marked_state"
}

end_write() {
    was_made && write_marker "$marked_size" "$marked_state" "$(modified)"
}

# Arguments: subject, path, one of the changes above, and size.
change() {
    select_target "$1" "$2"
    if complaint=$("$3" "$4" 2>&1); then say changed yes; else say unchanged "$complaint"; fi
}
