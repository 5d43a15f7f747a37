"""Fixtures that several suites share."""

import shutil

import pytest
from kafka_rig import started
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with started(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "chromium must be on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []
