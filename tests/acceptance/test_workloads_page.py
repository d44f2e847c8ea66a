"""A job file is loaded, and a command pasted, into the New campaign page, in real Chromium."""

import re

from playwright.sync_api import expect

from harness.browser import visit

PASTE = """(box, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""


def test_a_job_file_becomes_the_draft_without_consent_to_write(lab):
    job = lab.directory / "old.fio"
    job.write_text("[<b>old]\nrw=write\nbs=${BS}\n", encoding="utf-16")
    with visit(lab.server.url) as visitor:
        page = visitor.page
        page.goto("/new")
        page.get_by_label("Token").fill(lab.server.admin_token)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "/login" not in url)
        page.get_by_label("Allow writes").check()
        page.get_by_role("button", name="Load a job file").click()
        page.get_by_label("A fio job file").set_input_files(job)
        page.get_by_label("Variables").fill("BS=64k")
        page.get_by_role("button", name="Convert").click()
        expect(page.get_by_label("Test name")).to_have_count(1)
        expect(page.get_by_label("Test name")).to_have_value("<b>old")
        expect(page.get_by_label("Spec as YAML")).to_have_value(re.compile("bs: 64k"))
        expect(page.locator("#job-notes")).to_contain_text("fleet")
        expect(page.get_by_label("Allow writes")).not_to_be_checked()
        page.get_by_label("Spec as YAML").evaluate(PASTE, "$ sudo fio --name=pasted \\\n --bs 16k")
        expect(page.get_by_label("Test name")).to_have_value("pasted")
        expect(page.get_by_label("Spec as YAML")).to_have_value(re.compile("bs: 16k"))
