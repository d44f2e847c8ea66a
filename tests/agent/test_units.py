import pytest

from iofleet_agent.contract.units import (
    format_size,
    parse_count,
    parse_flag,
    parse_microseconds,
    parse_number,
    parse_seconds,
    parse_size,
)


@pytest.mark.parametrize(
    ("parse", "texts", "value"),
    [
        (parse_size, ["4096", "4k", "4K", "4KB", "4KiB", " 4 ki ", "4_096", "4096B"], 4096),
        (parse_size, ["1.5M", "1536k"], 3 * 2**19),
        (parse_size, ["9007199254740993"], 2**53 + 1),
        (parse_count, ["010", "10", "0.01k"], 10),
        (parse_count, ["1M", "1m", "1000k", "1_000_000"], 10**6),
        (parse_number, ["2.5", "0.0025k"], 2.5),
        (parse_seconds, ["90", "90s", "1.5m", "1.5 min", "90000ms", ".025h"], 90),
        (parse_microseconds, ["500us", "500\u00b5s", "500\u03bcs", "0.5ms", "500000ns"], 500),
        (parse_flag, ["true", "Yes", "ON", "1"], True),
        (parse_flag, ["false", "No", "off", "0"], False),
    ],
)
def test_spellings_of_one_value(parse, texts, value):
    assert [parse(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("parse", "texts", "message"),
    [
        (parse_size, ["", "k", "4kk", "-4k", "4,096", "0x10", "1e3", "9" * 30], "is not a size"),
        (parse_size, ["0.3k"], "is not a whole number of bytes"),
        (parse_count, ["1.5", "4KiB", "1_0", "\u0664"], "is not a whole number"),
        (parse_number, ["nan", "inf", "-1"], "is not a number"),
        (parse_seconds, ["1:30", "5x", "1m30s"], "is not a duration"),
        (parse_microseconds, ["2"], "is not a latency; write 500us or 2ms"),
        (parse_flag, ["", "maybe", "2"], "is neither true nor false"),
    ],
)
def test_what_could_be_misread_is_refused(parse, texts, message):
    for text in texts:
        with pytest.raises(ValueError, match=message):
            parse(text)


@pytest.mark.parametrize(
    ("size", "text"),
    [(0, "0 B"), (1023, "1023 B"), (4096, "4 KiB"), (3 * 2**29, "1.5 GiB"), (2**50, "1024 TiB")],
)
def test_sizes_are_shown_in_binary_units(size, text):
    assert format_size(size) == text
