# shellcheck shell=sh disable=SC2154
# Reading a range of a device for whatever is neither blank nor fio's. Needs inspect.sh.

# Arguments: a first byte, and a number of sectors.
sectors() { dd if="$path" bs=512 skip=$(($1 / 512)) count="$2" | base64; }

# Arguments: a byte, as tr writes it. Moves $at over the sectors that hold nothing else, by a piece
# at most. Fails if there is none, which means that a read failed.
pass_over() {
    if [ $((at % mib)) = 0 ]; then
        set -- "$1" bs="$mib" skip=$((at / mib)) count=$((piece / mib)) ${direct:+"$direct"}
    else
        set -- "$1" bs=512 skip=$((at / 512)) count=$(((mib - at % mib) / 512))
    fi
    byte=$1
    shift
    # cmp is several times quicker, but a worker may lack it, and it can only say yes.
    if [ "$byte" = '\000' ] && dd if="$path" "$@" | cmp -s -n "$piece" - /dev/zero; then
        at=$((at + piece))
        return
    fi
    # Any other byte becomes the end of a line.
    run=$({ dd if="$path" "$@"; echo; } | tr -c "$byte" '\n' | head -n 1 | wc -c)
    [ "$run" -gt 512 ] && at=$((at + (run - 1) / 512 * 512))
}

# Arguments: as for `scan` in sectors.py. Fails with 127 if the worker can't run either program.
judge() {
    # The trials fail with a Perl that has no 64-bit integers, and with a Python before 3.6.
    if perl -e 'use strict; use integer; pack "q<", 0'; then
        perl -e @sectors.pl@ "$@"
    elif python=$(command -v python3 || command -v /usr/libexec/platform-python) &&
        "$python" -I -c 'f""'; then
        "$python" -I -c @sectors.py@ "$@"
    else
        return 127
    fi
}

# Arguments: the end. Moves $at over the sectors that are blank or fio's. The round ends with the
# first other one, which goes to the agent, as its ledger may vouch for it.
pass_over_data() {
    # A sector is judged with those before it.
    first=$((at < 2048 ? 0 : (at - 2048) / mib))
    verdict=$(dd if="$path" bs="$mib" skip="$first" ${direct:+"$direct"} |
        judge $((first * mib)) "$at" "$1" "$deadline")
    case $?:$verdict in
    127:*) say unjudged "$at" && deadline=0 ;;
    0:*' unknown')
        at=${verdict% *}
        text=$(sectors "$at" 1) && [ -n "$text" ] || return
        say sector_at "$at" "$text"
        at=$((at + 512)) deadline=0
        ;;
    0:*) [ "$verdict" -gt "$at" ] && at=$verdict ;;
    *) false ;;
    esac
}

# Arguments: as for purge.sh.
scan() {
    select_target "$1" "$2"
    at=$4 piece=$6 mib=1048576 direct=iflag=direct
    deadline=$(($(date +%s) + $7))
    zeros=$(head -c 512 /dev/zero | base64)
    ones=$(head -c 512 /dev/zero | tr '\000' '\377' | base64)
    dd if="$path" of=/dev/null bs=4096 count=1 "$direct" || direct=
    while [ "$at" -lt "$5" ]; do
        case $(sectors "$at" 1) in
        '') false ;;
        "$zeros") pass_over '\000' ;;
        "$ones") pass_over '\377' ;;
        *) pass_over_data "$5" ;;
        esac || {
            say complaint "a read at byte $at failed"
            break
        }
        [ "$(date +%s)" -lt "$deadline" ] || break
    done
    [ "$(instance)" = "$3" ] || say complaint "it is no longer the one that was checked"
    say reached $((at < $5 ? at : $5))
}
