"""The way in. It imports next to nothing until it can answer Ctrl-C."""

import io
import sys


def main() -> None:
    try:
        import gc

        # Most of a command's time goes to imports, which make many objects and little garbage.
        gc.set_threshold(10_000)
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
            # Or Python would search all of them for garbage several times as it exits.
            gc.freeze()
    except KeyboardInterrupt:
        from iofleet.model import exit_codes

        sys.exit(exit_codes.NO_ANSWER)
