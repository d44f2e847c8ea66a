"""The way in. It imports next to nothing until it can answer Ctrl-C."""

import codecs
import io
import sys

# For a terminal that lacks them. With "?" for the first, a latency could be µs or ms.
_IN_ASCII = {
    "µ": "u",
    "–": "-",
    "·": "-",
    "×": "x",
    "±": "+-",
    "≤": "<=",
    "≥": ">=",
    "→": "->",
    "“": '"',
    "”": '"',
}


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return _IN_ASCII.get(error.object[error.start], "?"), error.start + 1


def main() -> None:
    try:
        import gc

        # Most of a command's time goes to imports, which make many objects and little garbage.
        gc.set_threshold(10_000)
        from iofleet.cli import interrupts

        try:
            interrupts.install()
            codecs.register_error("in_ascii", _in_ascii)
            for stream in (sys.stdout, sys.stderr):
                if isinstance(stream, io.TextIOWrapper):
                    stream.reconfigure(errors="in_ascii")
            with interrupts.deferred():
                from iofleet.cli.app import run
            run()
        finally:
            interrupts.uninstall()
            # Or Python would search all of them for garbage several times as it exits.
            gc.freeze()
    except KeyboardInterrupt:
        from iofleet.model import exit_codes

        sys.exit(exit_codes.NO_ANSWER)
