"""Runs a shell script on a worker and brings back all that it printed, or raises.

A fio server runs any `exec_prerun` command, but reports neither its output nor its status. It
does quote each line of a replay log that it can't parse. So the script's output is saved as such
a log, in base64, and a last job replays that on the null engine and removes it.
"""

from __future__ import annotations

import base64
import contextlib
import os
import re
import secrets
import signal
import subprocess

from iofleet_agent.config import Address, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.drivers.wire.client import exchange

TIMEOUT_S = 45.0
# Memory first, so that an inspection of a guest writes to none of its disks.
TEMPORARY_DIRECTORIES = ("/dev/shm", "/tmp")
# A job file's line holds 8,192 bytes. A multiple of 4, as base64 needs.
_PIECE = 7200
_END = b"end of script\n"
_QUOTED = re.compile(r"bad iolog2: (\S+)")

_TIMED_OUT = b"timed out\n"
# How long the agent waits for a server to say that a script has timed out.
_ANSWER_S = 5

# A server's script outlives its connection, so it is timed there: whichever of the script and a
# `sleep` ends first ends the other. It has no process group of its own to be killed by.
#
# The log has one word to a line, which fio can't take for an action; it reads 256 characters of a
# word. The length shows that no line was lost. A log without any I/O would be an error.
_AS_REPLAY_LOG = """\
end_with_children() {{
kill -STOP "$1"
for process in /proc/[0-9]*/stat; do
read -r line < "$process" || continue
case ${{line##*) }} in ?" $1 "*) end_with_children "${{line%% *}}" ;; esac
done
kill -KILL "$1"
}} 2> /dev/null
sleep {limit_s} & timer=$!
{{
( {script}
) > {home}/output
ended=$?
command -v sleep > /dev/null && kill -KILL $timer 2> /dev/null
exit $ended
}} & checks=$!
if wait $timer 2> /dev/null; then
end_with_children $checks
rm -f {home}/output
echo timed out > {home}/output
else
wait $checks || exit
fi
{{
echo fio version 2 iolog
base64 < {home}/output | tr -d '\\n' | fold -w 240
echo
echo length:$(($(wc -c < {home}/output)))
printf 'null %s\\n' add open 'read 0 512' close
}} > {home}/log
"""


class ShellError(IofleetError):
    """The script did not run to its end, so nothing that it printed counts."""


def run_script(worker: Worker, script: str, keep: contextlib.ExitStack | None = None) -> bytes:
    """A server's connection lasts as long as `keep`. Raises ShellError or DriverError."""
    # Read in full before it starts, so that no command can swallow the rest as its input.
    whole = f"{{\n{script}\necho {_END.decode()}}} < /dev/null 2> /dev/null\n"
    server = worker.server
    output = _run_here(whole) if server is None else _run_on_server(server, whole, keep)
    if output == _TIMED_OUT:
        raise ShellError(
            f"the checks of its targets took over {TIMEOUT_S:.0f} s; look for a hung disk or "
            "network mount"
        )
    if not output.endswith(_END):
        raise ShellError(
            "the checks of its targets broke off; they need Linux with a POSIX sh, and coreutils "
            "or busybox"
        )
    return output[: -len(_END)]


def _run_here(script: str) -> bytes:
    try:
        shell = subprocess.Popen(
            ["/bin/sh", "-s"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
    except OSError as problem:
        raise ShellError(f"the checks of its targets need /bin/sh: {problem.strerror}") from None
    with shell:
        try:
            return shell.communicate(script.encode(), TIMEOUT_S)[0]
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            return _TIMED_OUT


def _run_on_server(address: Address, script: str, keep: contextlib.ExitStack | None) -> bytes:
    for parent in TEMPORARY_DIRECTORIES:
        job_file = _job_file(script, f"{parent}/iofleet-{secrets.token_hex(12)}")
        transcript = exchange(address, job_file, ["--readonly"], TIMEOUT_S + _ANSWER_S, keep)
        words = _QUOTED.findall("\n".join(transcript.messages))
        with contextlib.suppress(ValueError):
            output = base64.b64decode("".join(words[:-1]), validate=True)
            if words[-1:] == [f"length:{len(output)}"]:
                return output
    raise ShellError(
        f"fio at {address} gave no answer to the checks of its targets; they need a POSIX sh, "
        f"coreutils or busybox, and room in {' or '.join(TEMPORARY_DIRECTORIES)}"
    )


def _job_file(script: str, home: str) -> str:
    # In base64 nothing is a comment or a variable to fio.
    timed = _AS_REPLAY_LOG.format(script=script, home=home, limit_s=round(TIMEOUT_S))
    text = base64.b64encode(timed.encode()).decode()
    commands = [
        f"echo {text[start : start + _PIECE]} | base64 -d >> {home}/script"
        for start in range(0, len(text), _PIECE)
    ]
    commands[0] = f"mkdir -m 700 {home} && {commands[0]}"
    commands[-1] += f" && sh {home}/script"
    lines = ["[global]", "ioengine=null", "size=512", "bs=512", "thread=1", "group_reporting=1"]
    # Otherwise fio first tests the CPUs' clocks, by spinning on all of them at once.
    lines.append("clocksource=clock_gettime")
    for number, command in enumerate(commands):
        lines += [f"[check{number}]", *([f"wait_for=check{number - 1}"] if number else [])]
        # fio appends a redirection into its working directory, which `exit` never reaches.
        lines.append(f"exec_prerun={command} && exit 0 || rm -rf {home} && exit 1 && :")
    lines += ["[answer]", f"wait_for=check{len(commands) - 1}", f"read_iolog={home}/log"]
    lines.append(f"exec_prerun=rm -rf {home} && exit 0 || exit 1 && :")
    return "\n".join(lines) + "\n"
