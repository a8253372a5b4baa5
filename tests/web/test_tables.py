"""Tables, bands and saved charts, and what a chart says of its values."""

import re
from xml.etree import ElementTree

from PIL import Image
from playwright.sync_api import expect

from tests.web.browser import serious_findings
from tests.web.filling import add_runs
from tests.web.test_researcher import drag

SVG = "{http://www.w3.org/2000/svg}"
SCRIPT = """import stoker
with stoker.init() as run:
    for step in range(1, 51):
        run.log({"val/loss": run.params["rate"] + run.seed + 50 - step}, step=step)
"""


def saved(page, what, kind):
    page.get_by_role("button", name=f"Save {what}").click()
    with page.expect_download() as download:
        page.get_by_role("menuitem", name=kind).click()
    return download.value.path()


def test_a_sweep_over_seeds_is_extended_filed_and_saved_for_a_paper(page, shared_lab, complaints):
    search = {"space": {"params.rate": [10], "seed": [1, 3]}}
    shared_lab.ends(sweep := shared_lab.script(SCRIPT, search=search, resources={"cpus": 1}))
    page.goto(f"/sweeps/{sweep}")
    page.get_by_role("button", name="Extend").click()
    page.get_by_label("More values").fill("10")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("already has these values")
    assert "422" in complaints.pop()
    page.get_by_label("More values").fill("2e1")
    page.keyboard.press("Enter")
    rows = page.get_by_role("table", name="Groups").get_by_role("row")
    expect(rows).to_have_text(["params.raterunsval/loss", "10212.0 ± 1.4", "20222.0 ± 1.4"])
    expect(page.get_by_role("definition").nth(1)).to_contain_text("12± 1.414, of 2 runs")
    assert saved(page, "table", "LaTeX").read_text() == shared_lab.client.table_text(sweep, format="latex")

    chart = page.get_by_role("img", name="val/loss by step: the mean and spread of 2 groups")
    page.get_by_role("heading", name="val/loss").scroll_into_view_if_needed()
    chart.hover()
    expect(page.locator(".readout")).to_contain_text("± 1.414rate=20 (n=2)")
    assert serious_findings(page) == []
    figure = ElementTree.parse(saved(page, "val/loss", "SVG"))
    texts = {each.text for each in figure.iter(f"{SVG}text")}
    assert {"step", "val/loss (mean ± std)", "rate=10 (n=2)", "50"} <= texts
    bands = [each.get("d") for each in figure.iter(f"{SVG}path") if each.get("d").endswith("Z")]
    assert [band.count("L") for band in bands] == [99, 99] and not list(figure.iter(f"{SVG}image"))
    with Image.open(saved(page, "val/loss", "PNG")) as image:
        assert image.width > 2000 and (0xE8, 0x67, 0x0F) in {each for _, each in image.convert("RGB").getcolors(2**24)}

    page.get_by_role("button", name="Edit").click()
    page.get_by_role("textbox", name="Project").fill(project := """it's "ours" <b>""")
    page.get_by_role("button", name="Save", exact=True).click()
    add_runs(shared_lab.home, [{"id": "another"}])
    page.get_by_role("link", name=project).click()
    expect(page.get_by_role("status").first).to_have_text("4 runs")
    page.get_by_text("Table", exact=True).click()
    expect(rows).to_have_count(3)


def test_a_run_is_moved_to_a_project(page, shared_lab):
    add_runs(shared_lab.home, [{"id": "moved"}])
    page.goto("/runs?filter=moved")
    page.get_by_label("Select moved").check()
    page.get_by_role("button", name="Project").click()
    page.get_by_label("New project").fill("thesis")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="thesis")).to_be_visible()


def test_a_shell_has_only_the_tabs_that_it_fills(page, shared_lab):
    add_runs(shared_lab.home, [{"id": "prompt", "kind": "command", "shell": True}])
    page.goto("/runs/prompt")
    expect(page.get_by_role("tab")).to_have_text(["hardware", "details"])


def test_a_value_from_another_step_says_from_which(page, shared_lab):
    add_runs(
        shared_lab.home,
        [{"id": "often", "curves": {"loss": [1.0] * 10}}, {"id": "seldom", "curves": {"loss": [2.0] * 2}, "every": 5}],
    )
    page.goto("/compare?run=often&run=seldom&smooth=0&zoom=6&zoom=8")
    page.get_by_role("img", name="loss by step").locator(".u-over").hover()
    expect(page.locator(".readout > div")).to_have_text(["7", "2at 5seldom", "1often"])


def test_a_log_scale_says_what_it_cannot_show_and_choices_outlast_a_change_of_tab(page, shared_lab):
    shared_lab.ends(
        run := shared_lab.script("""
        import stoker
        with stoker.init() as run:
            for step in range(50):
                run.log({"reward": step - 60, "rate": step}, step=step)
    """)
    )
    page.goto(f"/runs/{run}")
    page.get_by_label("Log scale").click()
    expect(page.get_by_text("Linear scale: some values are negative.")).to_be_visible()
    expect(page.get_by_text("Zeros are left out of the log scale.")).to_be_visible()
    assert "-40" in {each.text for each in ElementTree.parse(saved(page, "reward", "SVG")).iter(f"{SVG}text")}

    box = page.get_by_role("img", name="reward by step: 50 points").bounding_box()
    drag(page, box["x"] + 100, box["y"] + 80, 150, 0)
    page.get_by_role("tab", name="details").click()
    page.get_by_role("tab", name="curves").click()
    expect(page.get_by_role("img", name=re.compile(r"reward by step: [12]\d points"))).to_be_visible()
    expect(page.get_by_label("Log scale")).to_be_checked()
