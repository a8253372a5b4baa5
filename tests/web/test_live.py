"""A run's page follows the run."""

from playwright.sync_api import expect

from tests.web.browser import serious_findings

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


def test_a_curve_and_the_log_grow_without_a_reload(page, shared_lab):
    page.goto("/runs")
    _, gate = follower(shared_lab, 3, name="growing")
    page.get_by_role("link", name="growing").click()
    drawn = chart(page, 3).locator("canvas").screenshot()

    gate.write_text("40")
    assert chart(page, 40).locator("canvas").screenshot() != drawn
    expect(page.get_by_text("step 40")).to_be_visible()
    assert serious_findings(page) == []

    page.get_by_role("tab", name="log").click()
    expect(page.get_by_label("Log", exact=True).last).to_contain_text("<b>line 40</b>")
    gate.write_text("41")
    expect(page.get_by_label("Log", exact=True).last).to_contain_text("<b>line 41</b>")
