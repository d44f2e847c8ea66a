"""The exit codes. It imports nothing, since every command loads it."""

PASSED = 0
FAILED = 1
REFUSED = 2
NO_ANSWER = 3
