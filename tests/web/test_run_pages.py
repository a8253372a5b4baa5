"""The list of runs, and a run's tabs."""

import re

from playwright.sync_api import expect

from tests.lineage.test_reruns import commit_all
from tests.web.browser import serious_findings
from tests.web.filling import add_runs
from tests.web.test_scientist import MARKUP


def write_logs(lab, run, *texts):
    for number, text in enumerate(texts, 1):
        attempt = lab.home.run(run).attempt(number)
        attempt.path.mkdir(parents=True)
        attempt.log.write_text(text)
    return attempt.log


def test_nothing_is_done_to_ticked_runs_that_are_out_of_sight(page, shared_lab):
    add_runs(shared_lab.home, [{"id": name} for name in ("kept", "spare1", "spare2")])
    page.goto("/runs?page=9")
    expect(page.get_by_role("link", name="kept")).to_be_visible()
    page.get_by_label("Select all of these runs").check()
    page.get_by_label("Filter").fill("spare")
    expect(page.get_by_text("2 selected, and 1 out of sight")).to_be_visible()
    page.get_by_role("link", name="Compare all 3").click()
    expect(page.get_by_role("heading", name="Compare 3 runs")).to_be_visible()
    page.go_back()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(["spare2", "spare1"])
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("0 selected, and 1 out of sight")).to_be_visible()
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    assert [run["id"] for run in shared_lab.client.ls()] == ["kept"]


def test_a_deletion_is_of_the_runs_that_it_named_or_of_none(page, shared_lab, complaints):
    add_runs(shared_lab.home, [{"id": "old"}])
    first = shared_lab.submit(command="sleep 600", name="first")
    second = shared_lab.submit(command="sleep 600", name="second")
    shared_lab.until(first, lambda run: run["state"] == "running")
    shared_lab.client.pause(second)
    shared_lab.ends(second, "paused")
    page.goto("/runs")
    for name in "old", "first", "second":
        page.get_by_label(f"Select {name}").check()
    page.get_by_role("button", name="Delete").click()
    shared_lab.client.cancel(first)
    shared_lab.client.resume(second)
    expect(page.get_by_role("row", name="first")).to_contain_text("cancelled")
    expect(page.get_by_role("row", name="second")).to_contain_text("running")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("listitem")).to_have_text(["second", "old", "first (running)"])
    dialog.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was deleted, because of second.")
    assert shared_lab.client.show("old") and "409" in complaints.pop()


def test_choices_survive_a_change_of_tab_a_reload_and_back(page, shared_lab):
    add_runs(shared_lab.home, [{"id": "chosen", "curves": {"loss": range(100), "other": range(100)}}])
    write_logs(shared_lab, "chosen", "one\ntwo\n")
    page.goto("/runs/chosen")
    page.get_by_label("Find a metric").fill("loss")
    page.get_by_role("img", name="loss by step: 100 points").press("+")
    expect(page).to_have_url(re.compile("zoom="))
    page.get_by_role("tab", name="log").click()
    page.get_by_label("Search the log").fill("two")
    expect(page.get_by_text("1 matching line")).to_be_visible()
    page.get_by_role("tab", name="details").click()
    page.get_by_role("textbox", name="Notes").fill("Not saved")

    page.get_by_role("tab", name="details").press("Home")
    expect(page.get_by_role("img", name=re.compile(r"loss by step: \d\d points"))).to_be_visible()
    page.go_back()
    expect(page.get_by_role("textbox", name="Notes")).to_have_value("Not saved")
    page.reload()
    page.get_by_role("tab", name="log").click()
    expect(page.get_by_label("Search the log")).to_have_value("two")
    page.get_by_role("tab", name="curves").click()
    expect(page.get_by_label("Find a metric")).to_have_value("loss")
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()


def test_a_search_finds_what_is_anywhere_in_a_large_log(page, shared_lab):
    add_runs(shared_lab.home, [{"id": "talker", "attempts": 2}])
    first = "before\nout \x1b[1;31mof\x1b(B\x1b[m memory\nafter\n" + "step and loss\n" * 2_600_000
    log = write_logs(shared_lab, "talker", first, "Out of time\r100%\n")
    page.goto("/runs/talker/log")
    page.get_by_label("Search the log").fill("out of")
    screen = page.get_by_role("group", name="Log")
    expect(screen.get_by_role("link")).to_have_text(["attempt 1out of memory", "attempt 2Out of time"])
    assert serious_findings(page) == []

    with log.open("a") as file:
        file.write("out of breath")
    shared_lab.client.change("talker", notes="A change, which is announced.")
    expect(page.get_by_text("3 matching lines")).to_be_visible()
    screen.get_by_role("link", name="memory").click()
    expect(screen).to_contain_text("before\nout of memory\nafter")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == first.encode() + log.read_bytes()


def test_a_failure_opens_at_its_exception_in_plain_text(page, shared_lab):
    source = """
        import atexit, stoker
        atexit.register(print, "goodbye\\n" * 40)
        def down(depth):
            if not depth:
                raise ValueError(chr(27) + "[31mshapes differ" + chr(27) + "[0m")
            [down(depth - 1) for _ in "x"]
        with stoker.init():
            down(20)
    """
    shared_lab.ends(run := shared_lab.script(source, max_restarts=0), "failed")
    page.goto("/runs")
    page.get_by_role("row").filter(has_text="ValueError: shapes differ").get_by_role("link").click()
    expect(page).to_have_url(re.compile(run))
    box = page.get_by_role("alert")
    expect(box.get_by_role("group").get_by_text("ValueError: shapes differ")).to_be_in_viewport(ratio=1)
    assert "Traceback" in box.inner_text() and "\x1b" not in box.inner_text()


def test_each_is_shown_by_name_and_step(page, shared_lab):
    source = f"""
        import stoker
        with stoker.init() as run:
            for step in (1, 2):
                run.log({{"train/loss": 1 / step}}, step=step)
                run.log_text("sample", f"text {{step}}")
                run.log_table("errors", [{{"text": {MARKUP!r}, "row": f"row {{step}}", "score": float("nan")}}])
                run.log_histogram("weights", range(4 * step), bins=2)
    """
    client = shared_lab.client
    shared_lab.ends(run := shared_lab.script(source))
    assert client.texts(run, "sample")[-1] == {"name": "sample", "step": 2, "text": "text 2"}
    assert [table["rows"] for table in client.tables(run)] == [[[MARKUP, f"row {step}", "nan"]] for step in (1, 2)]
    assert client.histograms(run)[0] == {"name": "weights", "step": 1, "edges": [0, 1.5, 3], "counts": [2, 2]}
    assert client.tables(run, "other") == []

    page.goto(f"/runs/{run}")
    expect(page.get_by_text("text 2")).to_be_visible()
    histogram = page.get_by_role("img", name="weights: 8 values from 0 to 7")
    expect(histogram).to_contain_text("4 from 0 to 3.5")
    histogram.press("ArrowRight")
    for place in histogram, page.locator("#announcer"):
        expect(place).to_contain_text("4 from 3.5 to 7")
    table = page.get_by_role("table", name="errors")
    expect(table.get_by_role("cell")).to_have_text([MARKUP, "row 2", "nan"])
    page.get_by_role("slider", name="Step of errors").press("Home")
    expect(table).to_contain_text("row 1")
    assert serious_findings(page) == []


SAVES = """
import stoker
with stoker.init() as run, run.checkpoint(run.params["steps"]):
    print("began from", run.step)
"""


def test_a_run_is_traced_forked_and_compared(page, shared_lab, complaints):
    lab = shared_lab
    lab.write("script.py", SAVES)
    commit = commit_all(lab.work)
    first = lab.ends(lab.script(SAVES, params={"steps": 3}))["id"]
    second = lab.ends(lab.script(f"{SAVES}# <b>edited</b>\n", params={"steps": 3}, name="edited"))["id"]

    page.goto(f"/runs/{second}/details")
    expect(page.get_by_text(commit[:12])).to_be_visible()
    page.get_by_text("Uncommitted changes").click()
    expect(page.get_by_text("+# <b>edited</b>")).to_be_visible()
    assert not serious_findings(page)

    page.get_by_role("button", name="Fork").click()
    page.get_by_label("Changes", exact=True).fill("params.steps=5")
    page.get_by_role("button", name="Queue it").dblclick()
    expect(page.get_by_role("heading", name="edited-fork")).to_be_visible()
    (fork,) = [run["id"] for run in lab.client.ls() if run["name"] == "edited-fork"]
    lab.ends(fork)
    assert "began from 3" in lab.client.logs(fork)

    page.goto(f"/compare?run={first}&run={fork}")
    expect(page.get_by_role("group", name="script.py")).to_contain_text("+# <b>edited</b>")
    assert not serious_findings(page)
