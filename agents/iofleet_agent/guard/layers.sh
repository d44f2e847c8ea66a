# shellcheck shell=sh disable=SC2154
# Which block devices lie on which others, or on files. Needs inspect.sh.

# Arguments: a loop device's sysfs directory. Sets $backing to the path of what backs it, and
# $backing_node. Fails if it is no loop device, or a detached one.
find_backing() {
    [ -e "$1/loop/backing_file" ] && IFS= read -r backing <"$1/loop/backing_file" || return
    backing_node=$(node "$backing") && return
    # The file was deleted, or is in another mount namespace. Only the device knows its inode.
    backing_node=lost:$(echo "$backing" | tr ' ' _)
    # shellcheck disable=SC2046
    set -- $(losetup --noheadings --output BACK-MAJ:MIN,BACK-INO "/dev/${1##*/}" | tr : ' ')
    [ -z "$3" ] || backing_node=file:$((($1 << 8) | ($2 & 255) | (($2 >> 8) << 20))):$3
}

# Each layer is: kind, the upper node and its name, the lower node, offset, bytes, the lower's name.
layers() {
    subject=machine
    for upper in /sys/block/*; do
        read -r number <"$upper/dev" && read -r sectors <"$upper/size" || continue
        [ "$sectors" != 0 ] || continue
        name=${upper##*/}
        for part in "$upper"/*/partition; do
            part=${part%/*}
            [ ! -L "$part" ] && read -r own <"$part/dev" && read -r first <"$part/start" &&
                read -r length <"$part/size" || continue
            say layer partition "$own" "${part##*/}" "$number" $((first * 512)) $((length * 512)) "$name"
        done
        for member in "$upper"/slaves/*; do
            read -r lower <"$member/dev" && read -r length <"$member/size" || continue
            say layer member "$number" "$name" "$lower" 0 $((length * 512)) "${member##*/}"
        done
        find_backing "$upper" || continue
        read -r offset <"$upper/loop/offset"
        say layer loop "$number" "$name" "$backing_node" "$offset" $((sectors * 512)) "$backing"
    done
}
