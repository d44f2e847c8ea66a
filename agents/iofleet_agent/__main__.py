import sys

from iofleet_agent.main import main

if __name__ == "__main__":
    sys.exit(main())
