"""Code from the editor, a sweep, and the comparison of its runs."""

import re

from playwright.sync_api import expect

from tests.web.browser import serious_findings

SCRIPT = """import stoker
with stoker.init(params={"rate": 1}) as run:
    for step in range(1, 101):
        run.log({"val/loss": 1 / (step * run.params["rate"])}, step=step)
"""


def names_in(table):
    return table.get_by_role("link")


def test_a_sweep_from_the_form_is_compared_cloned_and_deleted(page, shared_lab):
    page.goto("/new")
    page.get_by_text("My script").click()
    page.get_by_role("textbox", name="train.py").fill(SCRIPT)
    page.get_by_label("Params").fill("rate=1, 2, 4")
    page.get_by_label("Name", exact=True).fill("rates")
    page.get_by_role("button", name="Start a sweep of 3 runs").click()

    expect(page.get_by_text("3 of 3")).to_be_visible()
    members = page.get_by_role("table", name="The sweep's runs")
    expect(names_in(members)).to_have_text(["Run 3", "Run 2", "Run 1"])
    assert serious_findings(page) == []
    axis = page.locator(".grip").first.bounding_box()
    drag(page, axis["x"] + 16, axis["y"] + axis["height"] * 0.3, 0, axis["height"] * 0.69)
    expect(names_in(members)).to_have_text(["Run 2", "Run 1"])
    page.get_by_role("slider", name="Lowest params.rate").press("ArrowUp")
    expect(names_in(members)).to_have_text(["Run 2"])

    page.get_by_role("link", name="Runs", exact=True).click()
    runs = page.get_by_role("table", name="Runs")
    page.get_by_label("Filter").fill("rates params.rate>1")
    expect(names_in(runs)).to_have_text(["rates-3", "rates-2"])
    page.get_by_role("button", name="Sort by val/loss").click()
    expect(names_in(runs)).to_have_text(["rates-2", "rates-3"])
    page.get_by_label("Select all of these runs").check()
    page.get_by_role("button", name="Tag").click()
    page.get_by_label("New tag").fill("fast")
    page.keyboard.press("Enter")
    expect(runs.get_by_text("fast")).to_have_count(2)
    assert serious_findings(page) == []

    page.get_by_role("link", name="Compare").click()
    differences = page.get_by_role("table", name="What differs")
    expect(differences.get_by_role("row")).to_have_text([re.compile("rates-2"), "params.rate24", "val/loss0.0050.0025"])
    chart = page.get_by_role("img", name="val/loss by step: 200 points of 2 runs")
    box = chart.bounding_box()
    drag(page, box["x"] + 200, box["y"] + 80, 200, 0)
    zoomed = page.get_by_role("img", name=re.compile(r"loss by step: \d\d points"))
    expect(zoomed).to_be_visible()
    page.get_by_label("Log scale").click()
    expect(page).to_have_url(re.compile("log=1"))
    page.reload()
    expect(page.get_by_label("Log scale")).to_be_checked()
    assert serious_findings(page) == []
    zoomed.press("0")
    expect(chart).to_be_visible()

    differences.get_by_role("link", name="rates-3").click()
    page.get_by_role("link", name="Clone").click()
    expect(page.get_by_role("textbox", name="train.py")).to_contain_text('1 / (step * run.params["rate"])')
    page.get_by_role("button", name="Edit as YAML").click()
    page.get_by_role("textbox", name="spec.yaml").fill("name: again\ncommand: python train.py\nparams: {rate: 10}")
    page.get_by_role("button", name="Back to the form").click()
    expect(page.get_by_label("Params")).to_have_value("rate=10")
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_role("heading", name="again")).to_be_visible()
    assert shared_lab.ends("again")["summary"]["val/loss"] == 0.001

    page.goto("/runs?group=params.rate")
    page.get_by_role("table", name="Groups").get_by_role("link", name="10").click()
    expect(names_in(runs)).to_have_text(["again"])
    page.get_by_label("Select again").check()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No run matches")).to_be_visible()
    assert len(shared_lab.client.ls()) == 3


def test_a_cloned_sweep_keeps_its_code_and_its_environment_stays_out_of_the_address(page, shared_lab):
    search = {"space": {"params.rate": [1, 2]}}
    sweep = shared_lab.script(SCRIPT, params={"rate": 1}, search=search, env={"API_KEY": "hunter2"})
    visited = []
    page.on("framenavigated", lambda frame: visited.append(frame.url))
    page.goto(f"/sweeps/{sweep}")
    page.get_by_role("button", name="Clone").click()
    expect(page.get_by_role("textbox", name="script.py")).to_contain_text("stoker.init")
    expect(page.get_by_role("group", name="The spec")).to_contain_text("hunter2")
    expect(page).to_have_url(re.compile("clone="))
    assert not [url for url in visited if "hunter2" in url]


def test_a_checkpoint_from_before_the_first_step_can_be_chosen(page, shared_lab):
    run = shared_lab.script("""
        import stoker
        with stoker.init() as run:
            for step in 0, 1:
                with run.checkpoint(step) as folder:
                    (folder / f"weights-{step}").touch()
    """)
    shared_lab.ends(run)
    page.goto(f"/runs/{run}/checkpoints")
    page.get_by_role("radio", name="0").click()
    expect(page.get_by_role("link", name="weights-0")).to_be_visible()


def test_a_chart_takes_a_drag_from_the_moment_that_it_appears(page, shared_lab):
    run = shared_lab.script(SCRIPT)
    shared_lab.ends(run)
    # As on a busy machine, where the next frame is long in coming.
    page.add_init_script("requestAnimationFrame = () => 0")
    page.goto(f"/runs/{run}")
    box = page.get_by_role("img", name="val/loss by step: 100 points").bounding_box()
    drag(page, box["x"] + 200, box["y"] + 80, 200, 0)
    expect(page).to_have_url(re.compile("zoom="))


def test_a_chart_follows_the_size_of_its_place(page, shared_lab):
    run = shared_lab.script(SCRIPT)
    shared_lab.ends(run)
    page.goto(f"/runs/{run}")
    chart = page.get_by_role("img", name="val/loss by step")
    page.get_by_role("button", name="Enlarge val/loss").click()
    expect(chart.locator("canvas")).to_have_css("height", "440px")
    for width in 700, 1200:
        page.set_viewport_size({"width": width, "height": 900})
        expect(chart.locator("canvas")).to_have_js_property("clientWidth", chart.evaluate("place => place.clientWidth"))
        assert width - 150 < chart.bounding_box()["width"] < width


def drag(page, x, y, right, down):
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + right, y + down, steps=3)
    page.mouse.up()
