"""Options as fio's `parse.c` reads them, in job files and in reports.

Each parser's ValueError follows the quoted value.

fio stops at the first character that it doesn't expect: `1.5G` is one byte, and `10min` is ten
microseconds. Such values are refused, since neither reading is sure to be the one that was meant.
"""

from __future__ import annotations

import ast
import operator
import re
from collections import Counter

ALIASES = {
    "readwrite": "rw",
    "blocksize": "bs",
    "allrandrepeat": "randrepeat",
    "blocksize_range": "bsrange",
    "blocksize_unaligned": "bs_unaligned",
    "ba": "blockalign",
    "iodepth_batch": "iodepth_batch_submit",
    "iodepth_batch_complete": "iodepth_batch_complete_min",
    "io_limit": "io_size",
    "fill_fs": "fill_device",
    "fileoffset": "offset",
    "nr_files": "nrfiles",
    "timeout": "runtime",
    "wait_for_previous": "stonewall",
    "iomem": "mem",
    "mem_align": "iomem_align",
    "ratemin": "rate_min",
    "ratecycle": "rate_cycle",
    "disable_bw_measurement": "disable_bw",
    "ss": "steadystate",
    "ss_dur": "steadystate_duration",
    "ss_ramp": "steadystate_ramp_time",
    "ss_interval": "steadystate_check_interval",
}
_LARGEST = 2**64
_LONGEST_EXPRESSION = 100
_NUMBER = r"0x[0-9a-f]{1,16}|[0-9]{1,20}(?:[kmgtp](?:ib|i|b)?|b)?"
_MICROSECONDS = {
    **dict.fromkeys(("us", "usec"), 1),
    **dict.fromkeys(("ms", "msec"), 10**3),
    **{"s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6, "d": 86400 * 10**6},
}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_NOT_ARITHMETIC = "is not arithmetic on whole numbers; write its result"


def canonical(name: str) -> str:
    return ALIASES.get(name, name)


def number(text: str, kb_base: int = 1024) -> int:
    """A size or a count. By default `1k` is 1,024 and `1KiB` is 1,000; `kb_base` swaps them."""
    text = text.strip().lower()
    if text.startswith("("):
        return arithmetic(text)
    if not re.fullmatch(_NUMBER, text):
        raise ValueError(
            "is not a number that fio reads in full; write a whole one, such as 16 or 1536M, "
            "and arithmetic in brackets"
        )
    if text.startswith("0x"):
        return int(text, 16)
    digits = text.rstrip("kmgtpib")
    unit = text[len(digits) :]
    base = (1000 if kb_base == 1024 else 1024) if unit.endswith("ib") else kb_base
    return int(digits) * int(base ** ("kmgtp".find(unit[:1] or "b") + 1))


def microseconds(text: str, bare_unit: str = "s") -> int:
    match = re.fullmatch(r"([0-9]{1,15})([a-z]*)", text.strip().lower())
    if not match or (match[2] or bare_unit) not in _MICROSECONDS:
        raise ValueError("is not a time that fio reads in full; write 90, 90s, 5m or 500ms")
    return int(match[1]) * _MICROSECONDS[match[2] or bare_unit]


def flag(text: str) -> bool:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError("is neither 0 nor 1, which are all that fio takes; write one of those")
    return bool(int(text))


def cpu_list(text: str) -> list[int]:
    mask = 0
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError("is not a list of CPUs; write 0,2,4-7")
        mask |= (2 << int(match[2] or match[1])) - (1 << int(match[1]))
    return cpus_in(mask)


def cpus_in(mask: int) -> list[int]:
    return [cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1]


def distribution(text: str) -> str:
    """A last zone without a size gets what the others leave."""
    if re.fullmatch(r"zoned(:[0-9]{1,3}/[0-9]{1,3})*:[0-9]{1,3}/", text):
        return f"{text}{100 - sum(map(int, re.findall(r'/([0-9]+)', text)))}"
    return text


def block_split(text: str, kb_base: int) -> list[tuple[int, int]]:
    """Sizes without a share get equal parts of what the others leave."""
    parts = [part.partition("/") for part in text.split(":") if part]
    shares = [number(share.removesuffix("%")) if share else 0 for _, _, share in parts]
    left, open_count = 100 - sum(shares), shares.count(0)
    if left < 0 or (left % open_count if open_count else left):
        raise ValueError("has shares that don't make 100 in whole percents; write 8k/90:32k/10")
    pairs = [
        (number(size, kb_base), share or left // open_count)
        for (size, _, _), share in zip(parts, shares, strict=True)
    ]
    return [(size, share) for size, share in pairs if share]


def block_range(text: str, kb_base: int) -> list[tuple[int, int]]:
    """fio draws evenly among the multiples of the smaller size. Up to 50 stand for them here."""
    ends = sorted(number(end, kb_base) for end in re.split(r"[-:]", text))
    if len(ends) != 2 or not ends[0]:
        raise ValueError("is not a range of sizes; write 4k-16k")
    least, most = ends
    draws = 100 if most <= 50 * least else 50
    middles = (most * (2 * draw + 1) // (2 * draws) for draw in range(draws))
    sizes = Counter(min(most, least + middle // least * least) for middle in middles)
    return [(size, count * 100 // draws) for size, count in sizes.items()]


def sizes_in_bytes(text: str) -> str:
    """Of a list such as 64k/100:1m/0."""
    return re.sub(r"(^|(?<=[:,]))[^/:,]+", lambda size: str(number(size[0])), text)


def pattern(text: str, kb_base: int) -> tuple[str, int]:
    """A value of `rw`, and the number after its colon."""
    name, colon, stride = text.partition(":")
    amount = number(stride.removeprefix("-"), kb_base) if colon else 0
    return "rw" if name == "readwrite" else name, -amount if stride[:1] == "-" else amount


def share(text: str) -> int:
    if (percent := number(text.removesuffix("%"))) > 100:
        raise ValueError("is more than 100 percent; lower it")
    return percent


def percentile(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?", text) or not 0 < float(text) <= 100:
        raise ValueError("is not a percentile; write 99 or 99.9")
    return f"{float(text):.8g}"


def arithmetic(text: str) -> int:
    """Whole numbers with + - * / % ^ and brackets."""
    if len(text) > _LONGEST_EXPRESSION:
        raise ValueError(f"is longer than {_LONGEST_EXPRESSION} characters; write its result")
    if not re.fullmatch(rf"(?:(?>{_NUMBER})|[-+*/%^()\s])+", text.lower()) or "**" in text:
        raise ValueError(_NOT_ARITHMETIC)
    plain = re.sub(_NUMBER, lambda match: f" {number(match[0])} ", text.lower())
    try:
        value = _evaluate(ast.parse(plain.replace("^", "**").strip(), mode="eval").body)
    except SyntaxError:
        raise ValueError(_NOT_ARITHMETIC) from None
    if value < 0:
        raise ValueError("is not arithmetic with a whole result of 0 or more; write its result")
    return value


def _evaluate(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATORS:
        raise ValueError(_NOT_ARITHMETIC)
    left, right = _evaluate(node.left), _evaluate(node.right)
    if (isinstance(node.op, ast.Div | ast.Mod) and (left < 0 or right < 1)) or (
        isinstance(node.op, ast.Pow) and (left < 0 or not 0 <= right <= 64)
    ):
        raise ValueError("divides by zero or is out of range; write its result")
    value = int(_OPERATORS[type(node.op)](left, right))
    if abs(value) > _LARGEST:
        raise ValueError("is out of range; use a smaller number")
    return value
