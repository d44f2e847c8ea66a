# shellcheck shell=bash
# Installs the programs that only the tests need. Source it after common.sh.

WITHOUT="The tests that need that are skipped, or fail when CI is set."

# Prints PROGRAM[,OTHER NAME...]:PACKAGE for each program.
system_needs() {
    local manager exporter=prometheus-node-exporter
    manager=$(package_manager)
    case $manager in
        dnf | yum) exporter=node-exporter ;;
        brew) exporter=node_exporter ;;
    esac
    echo curl:curl jq:jq openssl:openssl chromium,chromium-browser:chromium prometheus:prometheus \
        "prometheus-node-exporter,node_exporter:$exporter"
    echo pgbouncer:pgbouncer
    case $manager in
        apt-get) echo faketime:faketime ;;
        *) echo faketime:libfaketime ;;
    esac
    # Only root can make the loop disks and network namespaces that the rest are for.
    [ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || return 0
    case $manager in
        apt-get) echo losetup:mount wipefs:util-linux sfdisk:fdisk ;;
        apk) echo wipefs:wipefs sfdisk:sfdisk blkid:blkid ;;
        *) echo losetup:util-linux wipefs:util-linux sfdisk:util-linux ;;
    esac
    case $manager in
        dnf | yum) echo ip:iproute ;;
        *) echo ip:iproute2 ;;
    esac
    case $manager in
        apt-get) echo ceph:ceph-common ceph-mon:ceph-mon ceph-mgr:ceph-mgr ceph-osd:ceph-osd rbd-fuse:rbd-fuse ;;
    esac
    echo mkfs.ext4:e2fsprogs busybox:busybox nft:nftables sudo:sudo tcsh:tcsh
    # The hosts of the ssh tests have only the system's own folders on their PATH.
    echo /usr/bin/python3,/usr/local/bin/python3:python3
    case $manager in
        apt-get) echo ssh:openssh-client sshd:openssh-server ;;
        dnf | yum) echo ssh:openssh-clients sshd:openssh-server ;;
        *) echo sshd:openssh ;;
    esac
}

# Debian's packages start these as services, now and at each boot. The tests run their own.
disable_services() {
    local package as_root=(env)
    [ "$(package_manager)" = apt-get ] || return 0
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    for package in "$@"; do
        case $package in
            prometheus* | pgbouncer) PATH=$PATH:/usr/sbin have "$package" || continue ;;
            # Only if it was missing, so nobody logs in through it.
            openssh-server) PATH=$PATH:/usr/sbin have sshd && package=ssh || continue ;;
            *) continue ;;
        esac
        # Ubuntu starts sshd from a socket.
        [ ! -d /run/systemd/system ] || "${as_root[@]}" systemctl -q disable --now "$package.socket" 2>/dev/null || true
        if [ -d /run/systemd/system ] && "${as_root[@]}" systemctl -q disable --now "$package"; then
            say "stopped and disabled the service $package, which came with its package"
        else
            say "$package came with a service that listens on the network if this machine" \
                "starts it; the tests don't need it: service $package stop"
        fi
    done
}

install_system_tools() {
    local need program programs package missing=()
    for need in $(system_needs); do
        programs=${need%:*}
        for program in ${programs//,/ }; do PATH=$PATH:/usr/sbin have "$program" && continue 2; done
        missing+=("${need#*:}")
    done
    [ ${#missing[@]} != 0 ] || return 0
    # One package that this system lacks fails the whole call.
    if ! (install_packages "${missing[@]}"); then
        for package in "${missing[@]}"; do
            [ ${#missing[@]} != 1 ] && (install_packages "$package") && continue
            say "$package is not installed. $WITHOUT"
        done
    fi
    disable_services "${missing[@]}"
}

# Usage: conda_install FOLDER PROGRAM... -- PACKAGE...
conda_install() {
    local conda complete=true prefix=$TOOLS/$1
    shift
    while [ "$1" != -- ]; do
        [ -x "$prefix/bin/$1" ] || complete=false
        shift
    done
    shift
    $complete && return
    for conda in micromamba mamba conda; do
        have "$conda" || continue
        say "installing $* from conda-forge into $prefix, with $conda"
        rm -rf "$prefix"
        "$conda" create --quiet --yes --prefix "$prefix" --override-channels \
            --channel conda-forge "$@" >&2 && return
        break
    done
    say "$* could not be installed; that takes micromamba, mamba or conda. $WITHOUT"
}

install_conda_tools() {
    # A second fio, to mix versions in one campaign, and the oldest Python that the agent runs on.
    conda_install conda fio python3.9 -- fio=3.41 python=3.9
    conda_install compose docker-compose -- docker-compose
}

install_test_tools() {
    local conda_job status=0
    install_conda_tools </dev/null &
    conda_job=$!
    # In the foreground and in turn: both may ask for sudo's password, and take the system's lock.
    "$ROOT/scripts/setup" && install_system_tools || status=$?
    wait "$conda_job"
    return "$status"
}

install_long_tools() {
    # The pods of these tests need root. The package has a kubelet too, which is never started.
    [ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || return 0
    conda_install kubernetes kube-apiserver kubectl etcd bwrap -- \
        kubernetes-server=1.34 kubernetes-client=1.34 etcd bubblewrap </dev/null
}

install_lab_tools() {
    local need missing=()
    [ "$(id -u)" = 0 ] && have apt-get || die "--lab needs root on Debian"
    for need in qemu-system-x86_64:qemu-system-x86 qemu-img:qemu-utils mmdebstrap:mmdebstrap \
        depmod:kmod ssh:openssh-client virsh:libvirt-clients libvirtd:libvirt-daemon \
        xmllint:libxml2-utils xorriso:xorriso setpriv:util-linux syslinux:syslinux \
        mformat:mtools systemd-nspawn:systemd-container; do
        have "${need%:*}" || missing+=("${need#*:}")
    done
    # QEMU's driver for RBD images is a module, with no program of its own.
    compgen -G '/usr/lib/*/qemu/block-rbd.so' >/dev/null || missing+=(qemu-block-extra)
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
    "$ROOT/scripts/lab-image"
    "$ROOT/scripts/lab-how-to-images"
}
