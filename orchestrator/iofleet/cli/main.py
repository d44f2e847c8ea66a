"""The way in. It imports next to nothing until it can answer Ctrl-C."""

import io
import sys


def main() -> None:
    try:
        from iofleet.cli import interrupts

        try:
            interrupts.install()
            for stream in (sys.stdout, sys.stderr):
                if isinstance(stream, io.TextIOWrapper):
                    stream.reconfigure(errors="replace")
            with interrupts.deferred():
                from iofleet.cli.app import run
            run()
        finally:
            interrupts.uninstall()
    except KeyboardInterrupt:
        from iofleet.model import exit_codes

        sys.exit(exit_codes.NO_ANSWER)
