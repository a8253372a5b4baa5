"""The web UI follows runs, whatever they log and whatever happens to the server."""

import signal
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.web.browser import new_context, serious_findings

# Logs as far as the test allows, so that what is on screen is known exactly.
FOLLOWER = """
import pathlib, time, stoker

with stoker.init() as run:
    step = 0
    while not run.should_stop():
        if step < int(pathlib.Path(run.params["gate"]).read_text() or 0):
            step += 1
            run.log({"train/loss": 1 / step}, step=step)
            print(f"<b>line {step}</b>", flush=True)
        else:
            time.sleep(0.02)
"""


def follower(lab, steps, **spec):
    gate = lab.write("gate", str(steps))
    return lab.script(FOLLOWER, params={"gate": str(gate)}, **spec), gate


def chart(page, points):
    return page.get_by_role("img", name=f"train/loss by step: {points} points")


def test_the_points_of_an_attempt_that_left_no_checkpoint_stay_in_view(page, shared_lab):
    run, gate = follower(shared_lab, 9)
    shared_lab.until(run, lambda each: each["step"] == 9)
    shared_lab.client.pause(run)
    shared_lab.ends(run, "paused")
    gate.write_text("2")
    shared_lab.client.resume(run)
    page.goto(f"/runs/{run}")
    expect(chart(page, 2)).to_be_visible()
    expect(page.get_by_role("img", name="train/loss (attempt 1) by step: 9 points")).to_be_visible()
    assert "train/loss (attempt 1)" in shared_lab.cli("metrics", run).stdout


def test_a_curve_and_the_log_grow_without_a_reload(page, shared_lab):
    page.goto("/runs")
    _, gate = follower(shared_lab, 3, name="growing")
    page.get_by_role("link", name="growing").click()
    drawn = chart(page, 3).locator("canvas").screenshot()

    chart(page, 3).press("Home")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".readout > div")).to_have_text(["2", "0.5"])
    expect(page.locator("#announcer[aria-live]")).to_have_text("2 0.5")
    gate.write_text("40")
    expect(chart(page, 40)).to_be_focused()
    page.keyboard.press("End")
    expect(page.locator(".readout > div")).to_have_text(["40", "0.025"])
    chart(page, 40).blur()
    assert chart(page, 40).locator("canvas").screenshot() != drawn
    expect(page.get_by_text("step 40")).to_be_visible()
    assert serious_findings(page) == []

    page.get_by_role("tab", name="log").click()
    expect(page.get_by_label("Log", exact=True).last).to_contain_text("<b>line 40</b>")
    gate.write_text("41")
    expect(page.get_by_label("Log", exact=True).last).to_contain_text("<b>line 41</b>")
    page.get_by_label("Search the log").fill("LINE 4")
    expect(page.get_by_text("3 matching lines")).to_be_visible()


def test_a_run_is_steered_from_its_page(page, shared_lab):
    run, _ = follower(shared_lab, 2)
    page.goto(f"/runs/{run}/details")
    expect(page.get_by_text("step 2")).to_be_visible()
    page.get_by_role("button", name="Pause").press("Enter")
    # The focus stays where the button was, and on none that the next Enter would press.
    page.locator("main div:focus").get_by_role("button", name="Resume").press("Enter")
    expect(page.get_by_role("table", name="Attempts").get_by_role("row")).to_have_count(3)

    page.get_by_label("Priority").fill("7")
    page.get_by_label("Notes", exact=True).fill("worth a look")
    page.get_by_role("button", name="Save").press("Enter")
    expect(page.get_by_text("Saved.")).to_be_visible()
    expect(page.get_by_role("button", name="Save")).to_be_focused()
    page.get_by_role("button", name="Cancel").click()
    ended = shared_lab.ends(run, "cancelled")
    assert (ended["priority"], ended["notes"]) == (7, "worth a look")


def test_the_page_catches_up_after_a_restart(page, shared_lab, complaints):
    run, gate = follower(shared_lab, 2)
    page.goto(f"/runs/{run}")
    expect(chart(page, 2)).to_be_visible()

    shared_lab.stop(signal.SIGKILL)
    expect(page.get_by_text("this page will catch up by itself")).to_be_visible()
    expect(chart(page, 2)).to_be_visible()
    gate.write_text("9")
    shared_lab.start(urlsplit(shared_lab.url).port)

    expect(chart(page, 9)).to_be_visible()
    expect(page.get_by_text("this page will catch up by itself")).to_be_hidden()
    complaints[:] = [each for each in complaints if "net::ERR_" not in each]


def test_more_tabs_than_connections_share_one_stream(page, shared_lab):
    run, gate = follower(shared_lab, 2)
    streams = []
    page.context.on("request", lambda request: request.url.endswith("/api/events") and streams.append(request))
    tabs = [page.context.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto(f"/runs/{run}")
    expect(chart(tabs[-1], 2)).to_be_visible()
    assert len(streams) == 1

    tabs.pop(0).close()
    gate.write_text("5")
    for tab in tabs:
        expect(chart(tab, 5)).to_be_visible()
    assert len(streams) == 2


ODD = """
import numpy, stoker

with stoker.init(total_steps=6) as run:
    for step, value in enumerate([1, float("nan"), float("inf"), -1e300, 0, float("nan")], start=1):
        run.log({"train/loss": value, "<i>lost</i>": float("nan"), "val/loss": 10.0 ** (-50 * step)}, step=step)
    run.log_image("<i>sample</i>", numpy.zeros((4, 4), numpy.uint8))
    with run.checkpoint(6) as folder:
        (folder / "weights.txt").write_text("six")
"""


def test_every_page_bears_odd_values_on_a_dark_phone(page, shared_lab):
    run = shared_lab.script(ODD, name=f"<script>{'x' * 150}")
    shared_lab.ends(run)
    page.set_viewport_size({"width": 375, "height": 1600})
    page.emulate_media(color_scheme="dark")
    shown = {
        "/": "<script>xxx",
        "/runs": "Columns",
        f"/runs/{run}?log=1&smooth=0.5": "has NaN",
        f"/runs/{run}/images": "<i>sample</i>",
        f"/runs/{run}/checkpoints": "weights.txt",
        f"/runs/{run}/hardware": "whole run",
        f"/runs/{run}/details": "command: python script.py",
        f"/compare?run={run}": "What differs",
        "/new": "Drop a folder",
        "/sweeps": "No sweeps yet",
        "/machines": "GPU hours",
        "/nowhere": "There is no page at this address",
    }
    page.goto("/datasets")
    for path, text in shown.items():
        # As the Back button does, which is much quicker than loading the page each time.
        page.evaluate("path => (history.pushState(null, '', path), dispatchEvent(new PopStateEvent('popstate')))", path)
        expect(page.get_by_text(text).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
        assert serious_findings(page) == [], path


def test_a_stranger_is_told_how_to_sign_in(browser, shared_lab):
    with new_context(browser, shared_lab, signed_in=False) as context:
        page = context.new_page()
        page.goto("/runs")
        expect(page.get_by_text("stoker open")).to_be_visible()
        page.goto(shared_lab.json("open")["url"])
        expect(page.get_by_text("Processors")).to_be_visible()
