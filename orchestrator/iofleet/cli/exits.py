"""The exit codes. A result carries its own, so the rule lives with the results."""

from iofleet.compare.exit_codes import EXPECTATION_FAILED, NO_ANSWER, PASSED, REFUSED, code_for

__all__ = ["EXPECTATION_FAILED", "NO_ANSWER", "PASSED", "REFUSED", "code_for"]
