# shellcheck shell=sh disable=SC2016,SC2154
# Holds a device exclusively on a fio server's machine. Needs inspect.sh.
#
# Neither fio nor a shell can open with O_EXCL, so Perl or Python does. The holder says "held", and
# stays while the agent's connection does. A connection whose peer lost power never ends, so the
# holder also goes after ten minutes without I/O.

# The arguments of both: the device, a file that lasts as long as the connection, and one that I/O
# changes. Another worker's check claims a device for a moment, so they try for a second.
hold_in_perl() {
    exec perl -e 'use Fcntl; ($path, $connection, $counts) = @ARGV; $0 = "iofleet-hold";
    sub pause { select undef, undef, undef, 0.1 }
    until (sysopen DEVICE, $path, O_RDONLY | O_EXCL) { $why = "$!"; pause; print($why), exit if ++$tries > 9 }
    print "held"; close STDOUT;
    while (-e $connection and ++$idle < 6000) {
    pause; open COUNTS, "<", $counts; $now = <COUNTS>; $idle = 0 if $now ne $before; $before = $now }' "$@"
}

# Scripts lose their indentation on the way.
hold_in_python() {
    exec "$python" -c "$(printf '%b\n' 'import os, sys, time' \
        'path, connection, counts = sys.argv[1:]' \
        'with open("/proc/self/comm", "w") as name: name.write("iofleet-hold")' \
        'for _ in range(10):' \
        '\ttry: os.open(path, os.O_RDONLY | os.O_EXCL); said = "held"; break' \
        '\texcept OSError as problem: said = problem.strerror; time.sleep(0.1)' \
        'os.write(1, said.encode()); os.close(1); idle, before = 0, None' \
        'while said == "held" and os.path.exists(connection) and idle < 6000:' \
        '\ttime.sleep(0.1)' \
        '\twith open(counts) as file: now = file.read()' \
        '\tidle, before = idle + 1 if now == before else 0, now')" "$@"
}

parent_of() {
    while read -r key value; do
        [ "$key" != PPid: ] || echo "$value"
    done <"/proc/$1/status"
}

# Arguments: subject and path.
hold() {
    select_target "$1" "$2"
    find_device "$(node "$path")" || return
    counts=$device/stat
    [ "$(cat "$disk/queue/iostats")" = 1 ] || counts=/proc/uptime
    # Above this script are exec_prerun's shell, the job's process, and the connection's.
    set -- "$path" "/proc/$(parent_of "$(parent_of "$PPID")")/root" "$counts"
    if perl -e 'use Fcntl'; then
        say hold "$(hold_in_perl "$@" &)"
    elif python=$(command -v python3 || command -v /usr/libexec/platform-python); then
        say hold "$(hold_in_python "$@" &)"
    else
        say hold impossible
    fi
}
