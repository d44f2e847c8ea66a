"""Runs the tutorial's commands, as they stand on its page."""

import contextlib
import os
import re
from pathlib import Path

import httpx
import pytest

from harness.product import CHECKOUT, IOFLEET, Command
from tests.support.fio import require


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_tutorial_leads_from_an_empty_folder_to_a_report(tmp_path):
    require("fio")
    page = (CHECKOUT / "docs/tutorial.md").read_text(encoding="utf-8")
    # scripts/test has done the first block, and the last one doesn't end.
    install, *blocks, browse = re.findall(r"```sh\n(.*?)```", page, flags=re.DOTALL)
    assert install.startswith("scripts/setup")
    env = {
        "PATH": f"{Path(IOFLEET).parent}:{os.environ['PATH']}",
        "IOFLEET_DATA_DIR": str(tmp_path / "data"),
    }

    def shell(script):
        return contextlib.closing(Command(tmp_path, ["-ec", script], env, program="bash"))

    printed = ""
    for block in blocks:
        with shell(block) as command:
            done = command.finish()
        promised = re.search(r"# exits (\d)", block)
        assert done.code == (int(promised[1]) if promised else 0), done.stdout + done.stderr
        printed += done.stdout
    verdicts = dict(re.findall(r"^\d+ +(honest|cheat) .* (valid|suspect|invalid)", printed, re.M))
    assert verdicts["honest"] != "invalid" == verdicts["cheat"], printed
    assert "reached_drives" in printed
    assert "sequential-read" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "scratch.dat.iofleet").exists()

    # The page's port may be taken on this machine.
    with shell(browse.replace("iofleet serve", "exec iofleet serve --listen 127.0.0.1:0")) as serve:
        serve.await_text("Serving at")
        token = (tmp_path / f"{serve.mark}.out").read_text().strip()
        url = (tmp_path / "data/address").read_text().strip()
        with httpx.Client(base_url=url, trust_env=False) as browser:
            browser.post("/login", json={"token": token}).raise_for_status()
            assert "two-reads" in browser.get("/history").raise_for_status().text
