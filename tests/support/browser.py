"""Headless Chromium, as someone who visits a local cluster's Job Manager."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = 60_000
_OFFLINE = ["--disable-gpu", "--disable-quic"]  # Playwright turns off its background traffic


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


@contextmanager
def visit(browser, web, **options):
    """A tab, which must end with no script error, no dialog and no request to another place."""
    options = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce", **options}
    problems = []

    def requested(request):
        if not request.url.startswith(f"{web.url}/"):
            problems.append(f"requested {request.url}")

    def logged(message):
        # The browser also logs each refusal by the API, which tests provoke.
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    with browser.new_context(base_url=web.url, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("request", requested)
        page.on("console", logged)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        yield page
    assert not problems, problems


def sign_in(page, web):
    page.goto(web.torsion("web", "login"))
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
