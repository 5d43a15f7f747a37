"""The demo, and the console in headless Chromium. Screenshots go to `target/screenshots`."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from support import EVENKEEL, ROOT, Api, dev, running

PAGES = ["devices", "dating", "tables", "streams", "api"]
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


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


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with running(EVENKEEL, "demo", cwd=tmp_path_factory.mktemp("empty"), stdout=subprocess.PIPE) as process:
        api = Api(re.search(r"http://\S+", process.stdout.readline()).group())
        api.story = ""
        while (line := process.stdout.readline()) and "Ctrl-C" not in line:
            api.story += line
        yield api


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_the_demo_tells_its_story(demo):
    verbs = list(dict.fromkeys(re.findall(r"^\w+", demo.story, re.MULTILINE)))
    assert set(verbs) == {"match", "load", "throttle", "widen", "quiet", "narrow", "archive", "seal"}, demo.story
    assert "6000 of its 6000 readings read back" in demo.story
    assert "returns 48 of the boiler's 48" in demo.story


def test_a_hot_device_shows_its_changes_and_zooms(demo, page):
    page.goto(demo.url)
    expect(region(page, "Load and shards")).to_contain_text("Quiet for the hold time")
    expect(region(page, "Load and shards").locator("canvas")).to_be_visible()
    expect(region(page, "Readings")).to_contain_text("Mean and range")

    page.get_by_label("Device").select_option("boiler")
    expect(region(page, "Readings")).to_contain_text("48 readings, from DynamoDB and S3")
    page.get_by_role("button", name="Zoom in").press("Enter")
    expect(region(page, "Readings")).to_contain_text("24 readings")
    box = region(page, "Readings").locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.1, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 50, steps=4)
    page.mouse.up()
    expect(region(page, "Readings").get_by_role("status")).to_contain_text(re.compile("^[45] readings"))


@pytest.mark.parametrize(("size", "width"), [("laptop", 1280), ("phone", 375)])
def test_every_page_fits_its_screen(demo, page, size, width):
    page.set_viewport_size({"width": width, "height": 720})
    for name in PAGES:
        page.goto(f"{demo.url}/?{name}#{name}")
        expect(page.locator("section").first).to_be_visible()
        expect(page.get_by_text("Loading…")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        page.screenshot(path=ROOT / f"target/screenshots/{name}-{size}.png", full_page=True)
        assert page.locator("html").evaluate("html => html.scrollWidth") <= width, name


def test_a_match_is_made_by_keyboard_and_names_stay_text(page, tmp_path):
    with dev(tmp_path) as api:
        page.goto(api.url)
        expect(page.locator("main")).to_contain_text("No devices yet")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(region(page, "Matches")).to_contain_text("None.")
        page.get_by_label("Other user").fill(MARKUP)
        for key in ("Tab", "Enter", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(region(page, "Matches")).to_contain_text(MARKUP)
        page.get_by_role("button", name="Unmatch").press("Enter")
        expect(region(page, "Matches")).to_contain_text("None.")

        api.call("PUT", "/v1/catalog/x", {"type": "book", "title": MARKUP, "total_pages": 1})
        page.goto(f"{api.url}/#tables?table=CatalogTable")
        expect(region(page, "Items")).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)


def test_errors_say_what_is_wrong(page, tmp_path):
    with dev(tmp_path) as api:
        page.goto(f"{api.url}/#dating")
        page.get_by_label("Other user").fill("a#b")
        page.get_by_role("button", name="Like them").click()
        expect(page.get_by_role("alert")).to_contain_text("must not contain '#'")

        (tmp_path / "buckets/setaside/a-batch").write_text("{}")
        page.get_by_role("link", name="Streams").click()
        expect(region(page, "Set-aside batches")).to_contain_text("evenkeel replay")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
