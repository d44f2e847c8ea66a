"""Which of a load's options SPDK can honour. Both sides refuse the others by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from iofleet_agent.contract.options import SPDK_PERF, Value

_PERF_TAKES = ("ioengine", "rw", "rwmixread", "bs", "iodepth")
# perf behaves like this whatever it is told.
_PERF_ALWAYS: Mapping[str, Value] = {
    "direct": True,
    "randrepeat": False,
    "norandommap": True,
    "random_distribution": "random",
    "sync": False,
    "numjobs": 1,
}
# These are the kernel's business, so the plugins would ignore them.
_PLUGINS_ALWAYS: Mapping[str, Value] = {"direct": True, "sync": False, "fsync": 0, "fdatasync": 0}


def unsupported(engine: str, options: Mapping[str, Value]) -> Iterator[str]:
    """The names of the options that the engine would not carry out as they are set."""
    for name, value in options.items():
        if engine != SPDK_PERF:
            if _PLUGINS_ALWAYS.get(name, value) != value:
                yield name
        elif name not in _PERF_TAKES and _PERF_ALWAYS.get(name) != value:
            yield name
