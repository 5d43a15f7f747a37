"""The console's Fleet and Alerts pages in headless Chromium."""

import json
import time
import urllib.parse
from datetime import datetime

import pytest
from console_rig import region, screenshot, series_rows
from playwright.sync_api import expect
from support import DIRECT, dev, eventually, run

START = 1_774_656_000  # 2026-03-28, the day before Berlin's clocks go forward
HOURS = 72
SITES = {"m1": "hill", "m2": "hill", "m3": 'o\'dale \\ "x"'}
RANGE = {"from": "2026-03-28 05:30", "to": "2026-03-30 17:10"}


def write(api, user, lines):
    key = api.call("POST", f"/v1/users/{user}/keys", {"name": "gateway"})["key"]
    DIRECT.open(f"{api.url}/write?p={key}", "\n".join(lines).encode()).close()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with dev(tmp_path_factory.mktemp("data"), "--schedule-every", "1s", "--seal-after", "off") as running:
        lines = [
            f"{name},device={device},site={site.replace(' ', chr(92) + ' ')} kwh={hour * int(device[1])},on=true "
            f"{START + 3_600 * hour}"
            for name in ("energy", "sensor.meter")
            for device, site in SITES.items()
            for hour in range(HOURS)
        ]
        write(running, "ann", lines)
        running.call("PATCH", "/v1/devices/m1", {"tags": {"floor": "top"}})
        yield running


def ask(api, page, **choices):
    choices = {"user": "ann", "field": "energy.kwh"} | RANGE | choices
    query = {name: it if isinstance(it, str) else json.dumps(it) for name, it in choices.items()}
    page.goto(f"{api.url}/#fleet?{urllib.parse.urlencode(query)}")


def test_a_fleet_is_asked_by_field_tags_and_statistic(api, page):
    page.goto(api.url)
    page.get_by_role("link", name="Fleet").click()
    expect(region(page, "Chart")).to_contain_text("Choose a longer one")
    for label, text in [("From", "2026-03-28"), ("To", "2026-03-30")]:
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")
    expect(series_rows(page)).to_have_count(3)
    page.get_by_label("Statistic").select_option("increase")
    page.get_by_label("For each").select_option("1d")
    page.get_by_role("checkbox", name="site", exact=True).check()
    expect(series_rows(page).first.get_by_role("cell")).to_have_text(["site: hill", "2", "69", "72", "72", "Only"])
    page.screenshot(path=screenshot("questions"), full_page=True)
    page.get_by_label("Add a tag").fill("device: m2")
    page.keyboard.press("Enter")

    page.reload()
    cells = ["2026-03-29 00:00:00", "hill", "48", "2026-03-28 00:00:00", "hill", "46"]
    expect(region(page, "Table, newest first").get_by_role("cell")).to_have_text(cells)
    page.get_by_role("button", name="device:m2").click()
    page.get_by_role("checkbox", name="site", exact=True).uncheck()
    expect(series_rows(page).get_by_role("cell")).to_have_text(["All together", "2", "138", "144", "144"])


@pytest.mark.parametrize(
    "choices",
    [
        {"every": "6h"},
        {"every": "1d", "zone": "Europe/Berlin", "stat": "sum", "by": ["site"]},
        {"every": "1d", "zone": "Asia/Kathmandu", "stat": "increase", "by": [], "from": "2026-03-27"},
        {"every": "7d", "zone": "Europe/Berlin", "stat": "max", "by": ["device"], "field": "sensor.meter.kwh"},
        {"every": "1d", "stat": "count", "by": [], "tags": [f"site:{SITES['m3']}", "site:none"]},
    ],
    ids=lambda choices: choices.get("stat", "mean"),
)
def test_the_curl_and_the_influxql_give_the_table_s_numbers(api, page, choices):
    ask(api, page, **choices)
    items = json.loads(run("bash", "-c", region(page, "curl").locator("pre").inner_text()).stdout)["items"]
    field, stat = choices.get("field", "energy.kwh"), choices.get("stat", "mean")
    expected = [(item["time"], item["tags"], item["fields"][field][stat]) for item in items]
    shown = region(page, "Table, newest first").locator("td:last-child")
    expect(shown).to_have_text([f"{value:g}" for *_, value in reversed(expected)][:20])

    key = api.call("POST", "/v1/users/ann/keys", {"name": "console", "access": "read"})["key"]
    query = urllib.parse.urlencode({"q": region(page, "InfluxQL").locator("pre").inner_text()})
    status, answer = api.send("GET", f"/query?{query}", headers={"Authorization": f"Token {key}"})
    assert status == 200, answer
    found = [(at, it.get("tags", {}), value) for it in answer["results"][0]["series"] for at, value in it["values"]]

    def comparable(rows):
        return sorted((datetime.fromisoformat(at), sorted(tags.items()), value) for at, tags, value in rows)

    assert comparable(found) == comparable(expected) != []


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"by": ["floor"]}, "the owner set that tag"),
        ({"stat": "time_mean"}, "no mean over time"),
        ({"field": "energy.on"}, "booleans"),
        ({"every": "1mo"}, "a month"),
    ],
)
def test_no_influxql_is_given_that_would_answer_something_else(api, page, choices, cause):
    ask(api, page, **choices)
    expect(region(page, "InfluxQL")).to_contain_text(cause)
    expect(region(page, "InfluxQL").locator("pre")).to_have_count(0)
    expect(region(page, "Chart").locator("canvas")).to_be_visible()


def test_no_influxql_is_given_while_a_dotted_measurement_is_not_known(api, page):
    page.route("**/ann/readings?*", lambda route: route.abort())
    ask(api, page, field="sensor.meter.kwh")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(region(page, "InfluxQL")).to_have_count(0)


def test_what_outlives_its_readings_is_on_the_fleet_page_and_not_in_a_device_s_figures(api, page):
    now = int(time.time())
    times = range(now - 12 * 86_400, now, 240)
    lines = [f"m,device=aged v={999 if at < now - 8 * 86_400 else 1} {at}" for at in times]
    write(api, "eve", [*lines, f'm,device=aged v="err" {now}', f"net.if,device=dotted rx=1 {now}"])
    api.call("PUT", "/v1/users/eve/lifetime", {"readings": "7d", "summaries": "1y"})
    eventually(lambda: api.send("GET", "/v1/devices/aged/readings?from=now-10d")[0] == 400)
    page.goto(f"{api.url}/#devices?device=aged")
    expect(series_rows(page).get_by_role("cell").nth(3)).to_have_text("1")
    page.goto(f"{api.url}/#fleet?user=eve&from=now-30d")
    expect(series_rows(page).get_by_role("cell").nth(3)).to_have_text("999")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_label("Field").select_option("net.if.rx")
    expect(region(page, "InfluxQL")).to_contain_text("within their lifetime")


def test_a_device_shows_its_group(api, page):
    api.call("PUT", "/v1/users/zed/devices/hermit")
    page.goto(f"{api.url}/#devices?device=hermit")
    expect(region(page, "Group").get_by_role("cell")).to_have_text(["All", "Alone"])
    page.goto(f"{api.url}/#devices?device=m1")
    region(page, "Group").get_by_text("with 2 others").click()
    expect(region(page, "Group").get_by_role("link")).to_have_text(["m2", "m3"])


def test_a_rule_is_made_fires_resolves_and_is_deleted(api, page):
    now = int(time.time())
    write(api, "cal", [f"air,device=cold,probe=top celsius=-20 {now - 5}", f"air,device=off x=1 {now - 5}"])
    page.goto(f"{api.url}/#alerts?user=cal")
    expect(page.locator('datalist option[value="air.celsius"]')).to_have_count(1)
    for label, text in [("Name", "warm"), ("Field", "air.celsius"), ("Limit", "-15,5")]:
        page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("must be a number")
    page.get_by_label("Limit").fill("-15.5")
    page.get_by_label("Add a tag").fill("probe:top")
    page.get_by_role("button", name="Make the rule").click()
    expect(region(page, "Rules")).to_contain_text("air.celsius above -15.5probe: top1 judged")
    expect(region(page, "Firing now")).to_contain_text("Nothing fires.")

    write(api, "cal", [f"air,device=cold,probe=top celsius=-3 {now - 2}"])
    expect(region(page, "Firing now").get_by_role("cell")).to_contain_text(["warm", "cold", "probe: top", "-3"])
    page.screenshot(path=screenshot("firing"), full_page=True)
    write(api, "cal", [f"air,device=cold,probe=top celsius=-19 {now - 1}"])
    page.get_by_role("link", name="warm").click()
    expect(region(page, "Events of warm").locator("td:first-child")).to_have_text(["resolved", "firing"])

    page.get_by_label("Name").fill("warm")
    page.get_by_label("Fire when").select_option("silent")
    page.get_by_label("For", exact=True).fill("1s")
    page.get_by_role("button", name="Replace the rule").click()
    expect(region(page, "Firing now").get_by_role("link")).to_have_count(2)
    page.get_by_role("button", name="Delete", exact=True).dblclick()
    assert len(api.all("/v1/users/cal/alerts")) == 1
    page.get_by_role("button", name="Delete it and its events").click()
    expect(region(page, "Rules")).to_contain_text("no rules")


def test_a_failing_rule_is_no_all_clear(api, page):
    write(api, "dee", ['door,device=gate state="open"'])
    api.call("PUT", "/v1/users/dee/alerts/open", {"field": "door.state", "above": 0})
    page.goto(f"{api.url}/#alerts?user=dee")
    expect(region(page, "Firing now").get_by_role("alert")).to_contain_text("open is failing")
    expect(region(page, "Firing now")).not_to_contain_text("Nothing fires.")
