"""A wall clock that only chosen processes see, through libfaketime."""

import subprocess

from tests.support.fio import require


class WrongClock:
    def __init__(self, directory, ahead_s):
        self._file = directory / "wrong-clock"
        self.set(ahead_s)
        ask = [require("faketime"), "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
        self.env = {
            "LD_PRELOAD": subprocess.check_output(ask, text=True).strip(),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": "1",
            # As when a real clock is set.
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set(self, ahead_s):
        staged = self._file.with_suffix(".new")
        staged.write_text(f"{ahead_s:+d}\n")
        staged.replace(self._file)

    def wrap(self, program):
        """A script that runs the program on this clock."""
        script = self._file.with_name(f"{program}-on-a-wrong-clock")
        settings = " ".join(f"{name}='{value}'" for name, value in self.env.items())
        script.write_text(f'#!/bin/sh\nexec env {settings} {require(program)} "$@"\n')
        script.chmod(0o755)
        return script
