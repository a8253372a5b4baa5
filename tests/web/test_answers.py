"""A detector's results, and an image that is tried on it."""

from playwright.sync_api import expect

from tests.dense.scenes import NET, write_scenes
from tests.web.browser import serious_findings
from tests.web.test_scientist import choose


def test_the_worst_images_and_a_tried_one_are_drawn(page, shared_lab):
    folder = write_scenes(shared_lab.work / "shapes", "detection")
    shared_lab.write("net.py", NET)
    settings = ["model=net.py:build", "model.size=64", "scale=1", "steps=50", "batch_size=4", "optimizer.lr=0.01"]
    run = shared_lab.json("train", folder, *settings, "seed=1")
    page.goto(f"/runs/{run['id']}")
    expect(page.get_by_alt_text("labels and answer/1 at step 50")).to_be_visible()
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_role("img", name="Precision-recall curves")).to_be_visible()
    worst = page.locator("section", has=page.get_by_role("heading", name="Worst images"))
    expect(worst.get_by_role("img")).to_have_count(3)
    names = shared_lab.client.data_show(run["dataset"])["classes"]
    expect(worst.get_by_role("listitem")).to_have_text(names)
    choose(page, "Choose an image", folder / "images" / "000.png")
    expect(page.get_by_alt_text("The model's answer")).to_have_js_property("naturalWidth", 900)
    expect(page.get_by_role("list", name="Legend").last.get_by_role("listitem")).to_have_text(names)
    expect(page.get_by_role("heading", name="Layers")).to_have_count(0)
    assert serious_findings(page) == []

    asked = {"dataset": run["dataset"], "augment": {"rotate": 20}, "seed": 1}
    assert [len(each["changed"]) for each in shared_lab.client.call("POST", "/forms/augmentations", json=asked)] == [
        5
    ] * 3
