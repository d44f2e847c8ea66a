"""Real Chromium, and a record of all that a page should never do."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from playwright.sync_api import Browser, ConsoleMessage, Page, Request, expect, sync_playwright

from harness.product import Server

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 90_000
_REPORT_VIOLATIONS = """
document.addEventListener("securitypolicyviolation", (event) =>
  console.error(`CSP violation: ${event.violatedDirective} ${event.blockedURI}`));
"""


@dataclass(frozen=True)
class Visit:
    page: Page
    # Console errors, uncaught errors, CSP violations and requests to other origins.
    problems: list[str]


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    assert path, "chromium is not installed; scripts/test installs it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def visit(
    url: str, token: str | None = None, *, browser: Browser | None = None, **options: Any
) -> Iterator[Visit]:
    """A page whose paths are relative to `url`, logged in if there is a token.

    It fails on leaving if `problems` holds any. `options` are those of Playwright's `new_context`.
    """
    with contextlib.ExitStack() as stack:
        browser = browser or stack.enter_context(chromium())
        options = {"viewport": {"width": 1280, "height": 900}} | options
        context = browser.new_context(base_url=url, **options)
        stack.callback(context.close)
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(_REPORT_VIOLATIONS)
        if token:
            assert context.request.post("/login", data={"token": token}).ok
        problems: list[str] = []

        def on_console(message: ConsoleMessage) -> None:
            if message.type == "error":
                problems.append(f"console: {message.text} ({message.location.get('url')})")

        def on_request(request: Request) -> None:
            if not request.url.startswith((f"{url}/", "data:", "blob:", "file:")):
                problems.append(f"outside request: {request.url}")

        context.on("console", on_console)
        context.on("request", on_request)
        context.on("weberror", lambda error: problems.append(f"page error: {error.error}"))
        yield Visit(context.new_page(), problems)
        assert not problems, problems


def logged_in(
    server: Server, token: str | None = None, **options: Any
) -> contextlib.AbstractContextManager[Visit]:
    """`with logged_in(server) as visit:` gives `visit.page`, as the admin unless told otherwise."""
    return visit(server.url, token or server.admin_token, **options)
