"""Reads what a user declares about the storage, and the checks that they waive."""

from __future__ import annotations

import re
from collections.abc import Mapping

from iofleet.model.spec import System
from iofleet.model.summary import CHECK_NAMES
from iofleet.specs import fields
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.options import within
from iofleet_agent.contract.units import parse_count, parse_flag, parse_number, parse_size

_COUNTS = ("drive_iops", "drive_write_iops", "controller_iops", "controllers")
_KEYS = ("replicas", "erasure_coding", "data_reduction", "cache", "capacity", "price", *_COUNTS)


def parse_system(spec: Mapping[str, Node]) -> System:
    entries = spec["system"].mapping(_KEYS) if "system" in spec else {}
    if "replicas" in entries and "erasure_coding" in entries:
        raise entries["erasure_coding"].error("give replicas or erasure_coding, not both")
    if ("controller_iops" in entries) != ("controllers" in entries):
        raise spec["system"].error("controller_iops and controllers go together; give both")
    count = within(parse_count, 1, 10**10)
    price, currency = entries["price"].parse(_parse_price) if "price" in entries else (None, "")
    return System(
        replicas=fields.optional(entries, "replicas", within(parse_count, 1, 64), None),
        erasure_coding=fields.optional(entries, "erasure_coding", _parse_stripe, None),
        data_reduction=fields.optional(entries, "data_reduction", parse_flag, False),
        cache_bytes=fields.optional(entries, "cache", _parse_amount, None),
        capacity_bytes=fields.optional(entries, "capacity", within(_parse_amount, 1, 2**63), None),
        **{key: fields.optional(entries, key, count, None) for key in _COUNTS},
        price=price,
        currency=currency,
    )


def _parse_amount(text: str) -> int:
    """A size that need not be a whole number of bytes, as 7.68TB isn't."""
    number = re.match(r"\s*([0-9]*\.[0-9]+)(.*)", text)
    return (
        round(parse_number(number[1]) * parse_size(f"1{number[2]}")) if number else parse_size(text)
    )


def _parse_stripe(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([1-9][0-9]{0,2})\s*\+\s*([1-9][0-9]{0,2})\s*", text)
    if match is None:
        raise ValueError("is not data + parity blocks; write 4+2")
    return int(match[1]), int(match[2])


def _parse_price(text: str) -> tuple[float, str]:
    match = re.fullmatch(r"\s*([$€£¥]?)\s*([0-9._]+[kKM]?)\s*([A-Z]{3}|[$€£¥]|)\s*", text)
    # 18.000 is eighteen thousand in half of the world.
    if match is None or re.search(r"\.[0-9]{3}$", match[2]):
        raise ValueError("is not a price; write 18000, $18k or 18000 EUR, with no separators")
    return parse_number(match[2]), match[1] or match[3]


def parse_waivers(entries: Mapping[str, Node], key: str) -> dict[str, str]:
    if key not in entries:
        return {}
    if not isinstance(entries[key].value, dict):
        raise entries[key].error(f"a waiver needs its reason; write {key}: {{active_set: WHY}}")
    waivers = entries[key].mapping(CHECK_NAMES)
    if "complete" in waivers:
        raise waivers["complete"].error("complete can't be waived; narrow the selector instead")
    for name, node in waivers.items():
        if node.value is None:
            raise node.error(f"the waiver of {name} needs a reason, which the result will show")
    return {name: node.parse(fields.parse_name) for name, node in waivers.items()}
