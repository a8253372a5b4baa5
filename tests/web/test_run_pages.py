"""The list of runs, and a run's tabs."""

import re

from playwright.sync_api import expect

from tests.web.browser import serious_findings
from tests.web.filling import add_runs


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
