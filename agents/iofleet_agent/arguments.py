"""What all of the agent's command lines share."""

from __future__ import annotations

import argparse
from typing import NoReturn

from iofleet_agent.contract.errors import InputError

PROGRAM = "iofleet agent"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")
