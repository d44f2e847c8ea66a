"""The role's example actions, against stand-ins for the programs that they call."""

import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "playbooks/roles/iofleet_agent/files/actions"


def do_and_undo(folder, script, *arguments, active):
    """Their exit codes, and the calls that would have changed something."""
    log = folder / "log"
    log.write_text("")
    for name in ("systemctl", "ceph", "mdadm"):
        asked = f'[ "$1" != is-active ] || exit {0 if active else 3}'
        (folder / name).write_text(f'#!/bin/sh\n{asked}\necho {name} "$@" >>{log}\n')
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}:/usr/bin:/bin", "RUNTIME_DIRECTORY": str(folder)}
    commands = (["sh", SCRIPTS / script, verb, *arguments] for verb in ("do", "undo"))
    codes = [subprocess.run(each, env=env, check=False).returncode for each in commands]
    return codes, log.read_text().splitlines()


@pytest.mark.parametrize("script", ["ceph-stop-osd", "ceph-kill-osd"])
def test_only_an_osd_that_was_running_is_started_again(tmp_path, script):
    assert do_and_undo(tmp_path, script, "2", active=False) == ([1, 0], [])
    codes, calls = do_and_undo(tmp_path, script, "2", active=True)
    assert codes == [0, 0]
    assert calls[-2:] == ["systemctl start ceph-osd@2.service", "ceph osd rm-noout osd.2"]


def test_a_disk_that_was_no_working_member_is_not_added(tmp_path):
    paths = [tmp_path / "no-array", tmp_path / "no-member"]
    for path in paths:
        path.touch()
    assert do_and_undo(tmp_path, "md-fail-member", *paths, active=False) == ([1, 0], [])
