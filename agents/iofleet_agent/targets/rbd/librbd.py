"""What the `rbd` command can't do: read or discard a part of an image, and look at its objects.

It runs as a program of its own, from its source, so that a cluster that doesn't answer can't hang
the agent and no key enters the agent's memory. Its one argument and its answer are JSON.
"""

from __future__ import annotations

import base64
import ctypes
import errno
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_long, c_size_t, c_ssize_t, c_uint64, c_void_p, create_string_buffer
from typing import Any

_AT_ONCE = 32
_SECTOR = 512


def _checked(result: int, doing: str) -> int:
    if result < 0:
        sys.exit(f"{doing}: {os.strerror(-result)}")
    return result


class _Cluster:
    def __init__(self, conf: str | None, user: str | None) -> None:
        try:
            self.rados, self.rbd = ctypes.CDLL("librados.so.2"), ctypes.CDLL("librbd.so.1")
        except OSError:
            sys.exit("librbd can't be loaded; install ceph-common")
        self.rbd.rbd_read.restype = c_ssize_t
        self._handle = c_void_p()
        _checked(self.rados.rados_create(byref(self._handle), user and user.encode()), "starting")
        read = self.rados.rados_conf_read_file(self._handle, conf and conf.encode())
        _checked(read, f"reading {conf or 'ceph.conf'}")
        _checked(self.rados.rados_connect(self._handle), "connecting")

    def fsid(self) -> str:
        text = create_string_buffer(64)
        _checked(self.rados.rados_cluster_fsid(self._handle, text, c_size_t(64)), "asking its fsid")
        return text.value.decode()

    def pool(self, name: str, namespace: str) -> c_void_p:
        pool = c_void_p()
        opened = self.rados.rados_ioctx_create(self._handle, name.encode(), byref(pool))
        _checked(opened, f"opening the pool {name}")
        self.rados.rados_ioctx_set_namespace(pool, namespace.encode())
        return pool

    def image(self, request: dict[str, Any], *, writing: bool) -> c_void_p:
        """By its id, since another image may have taken its name. A reader is no watcher."""
        image, pool = c_void_p(), self.pool(request["pool"], request["namespace"])
        opener = self.rbd.rbd_open_by_id if writing else self.rbd.rbd_open_by_id_read_only
        _checked(opener(pool, request["id"].encode(), byref(image), None), "opening the image")
        return image


def _survey(cluster: _Cluster, request: dict[str, Any]) -> dict[str, Any]:
    image = cluster.image(request, writing=False)
    data_pool = cluster.pool(request["data_pool"], request["namespace"])

    def stat(number: int) -> tuple[int, int]:
        name = f"{request['prefix']}.{number:016x}".encode()
        size, modified = c_uint64(), c_long()
        result = cluster.rados.rados_stat(data_pool, name, byref(size), byref(modified))
        _checked(0 if result == -errno.ENOENT else result, f"looking at {name.decode()}")
        return size.value, modified.value

    def first_sector(stretch: list[int]) -> tuple[int, str]:
        """The first that isn't all zeros, with those that follow it."""
        offset, length = stretch
        buffer = create_string_buffer(length)
        _checked(cluster.rbd.rbd_read(image, c_uint64(offset), c_size_t(length), buffer), "reading")
        data = buffer.raw
        at = min(length - len(data.lstrip(b"\0")), length - 1) // _SECTOR * _SECTOR
        return offset + at, base64.b64encode(data[at : at + 4 * _SECTOR]).decode()

    timespec = (c_long * 2)()
    _checked(cluster.rbd.rbd_get_modify_timestamp(image, timespec), "asking its time")
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return {
            "modified": timespec[0],
            "objects": list(threads.map(stat, request["objects"])),
            "sectors": list(threads.map(first_sector, request["stretches"])),
        }


def _discard(cluster: _Cluster, request: dict[str, Any]) -> dict[str, Any]:
    image, reached = cluster.image(request, writing=True), request["start"]
    until = time.monotonic() + request["round_s"]
    try:
        while reached < request["end"] and time.monotonic() < until:
            length = min(request["piece_bytes"], request["end"] - reached)
            done = cluster.rbd.rbd_discard(image, c_uint64(reached), c_uint64(length))
            _checked(done, "discarding")
            reached += length
        _checked(cluster.rbd.rbd_flush(image), "flushing")
    finally:
        cluster.rbd.rbd_close(image)
    return {"reached": reached}


def main() -> None:
    request = json.loads(sys.argv[1])
    cluster = _Cluster(request["conf"], request["user"])
    task = {"survey": _survey, "discard": _discard}.get(request["task"])
    json.dump({"fsid": cluster.fsid(), **(task(cluster, request) if task else {})}, sys.stdout)
    sys.stdout.flush()
    # librados's threads still run, and may crash an orderly exit.
    os._exit(0)


if __name__ == "__main__":
    main()
