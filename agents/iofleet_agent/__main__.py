import signal
import sys


def start() -> None:
    # While the modules load there is nothing to tidy up, so Ctrl-C may simply end the process.
    usual = signal.signal(signal.SIGINT, signal.SIG_DFL)
    from iofleet_agent.main import main

    signal.signal(signal.SIGINT, usual)
    code = main()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(code)


if __name__ == "__main__":
    start()
