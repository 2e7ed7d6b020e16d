import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.analysis.report.browser import ALL_DRAWN

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    """It ends with the module: while Playwright's event loop runs, no other test can start one."""
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture(scope="module")
def visit(browser):
    """`visit(file, **DESK)` is the page, offline, with its figures drawn. It may log no error."""
    problems = []

    def visit(file, **device):
        page = browser.new_page(offline=True, **device)
        page.set_default_timeout(300e3)
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("requestfailed", lambda request: problems.append(request))
        page.goto(file.as_uri())
        page.wait_for_function(ALL_DRAWN, polling=200)
        return page

    yield visit
    assert problems == []
