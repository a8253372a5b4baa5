"""From a run's provenance to a fork of it, and what differs between two runs."""

from playwright.sync_api import expect

from tests.lineage.test_reruns import commit_all
from tests.web.browser import serious_findings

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
