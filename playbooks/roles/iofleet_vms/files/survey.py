"""Reads a host's libvirt and the role's folder, and says what is ours and what must be refused.

It changes nothing. Its one argument is the request that tasks/survey.yml builds; it prints JSON.
"""

import itertools
import json
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

MARK = "metadata/{urn:iofleet:vms}vm"
# A volume in a pool of any other type is, or may be, a disk that exists already.
POOL_TYPES = ("dir", "fs", "netfs", "logical", "rbd")
KERNEL_NAME = re.compile(r"/dev/((s|v|xv)d[a-z]+\d*|(nvme|dm-|md|loop|rbd|nbd|pmem)\d[^/]*)")


class RefusalError(Exception):
    pass


def run(*command, absent=None):
    """Its output, or None if it fails with the words `absent`."""
    english = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(command, capture_output=True, text=True, env=english)
    if done.returncode == 0:
        return done.stdout.strip()
    if absent and absent in done.stderr:
        return None
    raise RefusalError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def text_of(path):
    return path.read_text() if path.exists() else None


class Libvirt:
    def __init__(self, uri):
        self.command = ("virsh", "--quiet", f"--connect={uri}")

    def ask(self, *arguments, absent=None):
        return run(*self.command, *arguments, absent=absent)

    def answers(self):
        try:
            return bool(shutil.which("virsh") and self.ask("uri"))
        except RefusalError:
            return False

    def names(self, *listing):
        return [name.strip() for name in self.ask(*listing).splitlines() if name.strip()]

    def domains(self):
        for uuid in self.names("list", "--all", "--uuid"):
            yield ElementTree.fromstring(self.ask("dumpxml", uuid)), self.ask("domstate", uuid)

    def pool(self, name):
        if name not in self.names("pool-list", "--name"):
            raise RefusalError(f"the pool {name} is missing or inactive; see `virsh pool-list`")
        self.ask("pool-refresh", "--pool", name)
        xml = ElementTree.fromstring(self.ask("pool-dumpxml", "--pool", name))
        if xml.get("type") not in POOL_TYPES:
            raise RefusalError(
                f"the pool {name} is of type {xml.get('type')}; use one of {', '.join(POOL_TYPES)}"
            )
        auth = xml.find("source/auth")
        return {
            "type": xml.get("type"),
            "path": xml.findtext("source/name" if xml.get("type") == "rbd" else "target/path"),
            "monitors": [host.attrib for host in xml.iterfind("source/host")],
            "user": None if auth is None else auth.get("username"),
            "secret": None if auth is None else auth.find("secret").attrib,
        }

    def identity(self, pool, volume):
        """What tells a volume from a later one of its name, as tasks/create_volume.yml has it."""
        key = self.ask("vol-key", "--pool", pool, "--vol", volume, absent="volume not found")
        if key and key.startswith("/"):
            return run("stat", "--format=%n:%i:%.9W", key)
        return key


def place_of(path):
    """A block device's folder in sysfs, where a partition's lies in its disk's; else None."""
    try:
        found = Path(path).stat()
    except OSError:
        return None
    if not stat.S_ISBLK(found.st_mode):
        return None
    return Path(f"/sys/dev/block/{os.major(found.st_rdev)}:{os.minor(found.st_rdev)}").resolve()


def overlap(one, other):
    return bool(one and other) and (one == other or one in other.parents or other in one.parents)


def disks_of(domain):
    for source in domain.iterfind("devices/disk//source"):
        yield from filter(None, map(source.get, ("dev", "file", "name")))
        if source.get("volume"):
            yield f"{source.get('pool')}/{source.get('volume')}"


def refuse_devices(devices, foreign_disks):
    places = {path: place_of(path) for path in devices}
    for path, place in places.items():
        if not place:
            yield f"{path} is not a block device"
        elif KERNEL_NAME.fullmatch(os.path.normpath(path)):
            yield f"{path} may be another drive after a reboot; name it by /dev/disk/by-id/..."
        for disk, owner in foreign_disks.items():
            if overlap(place, place_of(disk)):
                yield f"{path} belongs to the domain {owner}, as {disk}"
    for one, other in itertools.combinations(devices, 2):
        if overlap(places[one], places[other]):
            yield f"{one} and {other} are the same device, or one holds the other; list it once"


def refuse_directory(directory, image):
    if directory.exists() and not (directory / "iofleet-vms").exists() and any(directory.iterdir()):
        yield f"{directory} holds files that iofleet didn't make; change iofleet_vms_directory"
    if image and directory.resolve() in Path(image).resolve().parents:
        yield f"{image} lies in {directory}, which is iofleet's alone; move it"


def survey_domains(libvirt, request, found):
    """Returns the owner of each disk of the domains that are not ours."""
    foreign_disks = {}
    for domain, state in libvirt.domains():
        name, mark = domain.findtext("name"), domain.find(MARK)
        if mark is not None and mark.get("directory") == request["directory"]:
            disks = list(disks_of(domain))
            found["domains"][name] = {"state": state, "uuid": domain.findtext("uuid")}
            if state != "shut off":
                found["held_devices"] += [
                    path
                    for path in request["devices"]
                    if any(overlap(place_of(path), place_of(disk)) for disk in disks)
                ]
            continue
        foreign_disks.update(dict.fromkeys(disks_of(domain), name))
        if name in request["names"]:
            found["refusals"].append(
                f"the domain {name} exists, and iofleet didn't make it; "
                "change iofleet_vms_name_prefix"
            )
    return foreign_disks


def survey_volumes(libvirt, request, records, foreign_disks, found):
    ours = set()
    for path in records:
        record = json.loads(path.read_text())
        pool, name = record["pool"], record["name"]
        try:
            folder = libvirt.pool(pool)["path"]
        except RefusalError as refusal:
            raise RefusalError(f"{refusal}; if it is gone for good, delete {path}") from None
        if libvirt.identity(pool, name) != record["identity"]:
            found["void_records"].append(str(path))
            continue
        ours.add((pool, name))
        borrower = foreign_disks.get(f"{folder}/{name}") or foreign_disks.get(f"{pool}/{name}")
        if borrower:
            found["refusals"].append(f"the domain {borrower} has the volume {name}; detach it")
        if (pool, record["size"]) == (request["pool"], request["size"]) and (
            name in request["volumes"]
        ):
            found["kept_volumes"].append(name)
        else:
            found["surplus_volumes"].append({**record, "record": str(path)})
    if request["volumes"]:
        found["pool"] = libvirt.pool(request["pool"])
    for name in request["volumes"]:
        if (request["pool"], name) not in ours and libvirt.identity(request["pool"], name):
            found["refusals"].append(
                f"the pool {request['pool']} has a volume {name}, and iofleet didn't make it; "
                "change iofleet_vms_name_prefix"
            )


def survey(request, found):
    directory, libvirt = Path(request["directory"]), Libvirt(request["uri"])
    found["marked"] = (directory / "iofleet-vms").exists()
    own = sorted(directory.iterdir()) if found["marked"] else []
    found["bases"] = [str(path) for path in own if path.match("base-*.qcow2*")]
    found["folders"] = {
        path.name[3:]: {name: text_of(path / name) for name in ("domain.xml", "build")}
        for path in own
        if path.match("vm-*")
    }
    if request["names"]:
        found["refusals"] += refuse_directory(directory, request["image"])
    if not found["marked"] and not libvirt.answers() and request["libvirt_is_optional"]:
        return
    if not shutil.which("virsh"):
        raise RefusalError("virsh is missing; install libvirt, or set iofleet_vms_install")
    foreign_disks = survey_domains(libvirt, request, found)
    records = [path for path in own if path.match("volume-*.json")]
    survey_volumes(libvirt, request, records, foreign_disks, found)
    found["refusals"] += refuse_devices(request["devices"], foreign_disks)
    if network := request["network"]:
        if network not in libvirt.names("net-list", "--all", "--name"):
            raise RefusalError(f"libvirt has no network {network}; change iofleet_vms_network")
        found["network_is_down"] = network not in libvirt.names("net-list", "--name")


def main():
    lists = ("refusals", "held_devices", "kept_volumes", "surplus_volumes", "void_records")
    found = {"domains": {}, "pool": None, "network_is_down": False, **{key: [] for key in lists}}
    try:
        survey(json.loads(sys.argv[1]), found)
    except RefusalError as refusal:
        found["refusals"].append(str(refusal))
    print(json.dumps(found))


if __name__ == "__main__":
    main()
