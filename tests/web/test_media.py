"""Texts, tables and histograms, from a script to the client and the browser."""

from playwright.sync_api import expect

from tests.web.browser import serious_findings
from tests.web.test_scientist import MARKUP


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
    expect(page.get_by_role("img", name="weights: 8 values from 0 to 7")).to_be_visible()
    table = page.get_by_role("table", name="errors")
    expect(table.get_by_role("cell")).to_have_text([MARKUP, "row 2", "nan"])
    page.get_by_role("slider", name="Step of errors").press("Home")
    expect(table).to_contain_text("row 1")
    assert serious_findings(page) == []
