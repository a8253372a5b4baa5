"""Boxes are drawn over a dataset's images, and over those that a detector has answered."""

from playwright.sync_api import expect

from tests.annotations.writers import NAMES, boxed, some_boxes, write, yolo
from tests.dense.scenes import NET, write_scenes
from tests.web.browser import serious_findings
from tests.web.keyboard import keyboard_faults
from tests.web.test_scientist import choose


def test_boxes_are_drawn_over_their_images(page, shared_lab):
    boxes = some_boxes() | {"flat.png": [("cat", 5, 5, 5, 20)]}
    folder = boxed(shared_lab.work / "pets", yolo, boxes)
    (folder / "data.yaml").rename(folder / "pets.yaml").write_text(f"names: {NAMES}", encoding="utf-8")
    for split, names in (("train", list(boxes)[2:]), ("val", list(boxes)[:2])):
        write(folder / f"{split}.txt", "\n".join(f"images/{name}" for name in names))
    page.goto("/datasets")
    choose(page, "Choose a folder", folder)

    expect(page.get_by_text("For detection: 3 classes")).to_be_visible()
    expect(page.get_by_role("list", name="Legend").get_by_role("listitem")).to_have_text(NAMES)
    expect(page.get_by_role("table", name="Odd labels")).to_contain_text("flat.png")
    page.get_by_placeholder("All classes").click()
    page.get_by_role("option", name="traffic light").click()
    expect(page.get_by_text("5 images")).to_be_visible()
    assert serious_findings(page) == []

    page.get_by_alt_text("shot 3.png").click()
    enlarged = page.get_by_alt_text("The image as it is stored")
    expect(enlarged).to_have_js_property("naturalWidth", 1024)
    page.get_by_role("switch", name="Labels").uncheck()
    expect(enlarged).to_have_js_property("naturalWidth", 64)


def test_the_worst_images_and_a_tried_one_are_drawn(page, shared_lab):
    folder = write_scenes(shared_lab.work / "shapes", "detection")
    shared_lab.write("net.py", NET)
    settings = ["model=net.py:build", "model.size=64", "scale=1", "steps=50", "batch_size=4", "optimizer.lr=0.01"]
    run = shared_lab.json("train", folder, *settings, "seed=1")
    page.goto(f"/runs/{run['id']}")
    expect(page.get_by_alt_text("labels and answer/1 at step 50")).to_be_visible()
    names = shared_lab.client.data_show(run["dataset"])["classes"]
    expect(page.get_by_role("list", name="Legend").get_by_role("listitem")).to_have_text(names)
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_role("img", name="Precision-recall curves")).to_be_visible()
    worst = page.locator("section", has=page.get_by_role("heading", name="Worst images"))
    expect(worst.get_by_role("img")).to_have_count(3)
    expect(worst.get_by_role("listitem")).to_have_text(names)
    choose(page, "Choose an image", folder / "images" / "000.png")
    expect(page.get_by_alt_text("The model's answer")).to_have_js_property("naturalWidth", 900)
    expect(page.get_by_role("list", name="Legend").last.get_by_role("listitem")).to_have_text(names)
    expect(page.get_by_role("heading", name="Layers")).to_have_count(0)
    assert keyboard_faults(page) == []
    assert serious_findings(page) == []

    asked = {"dataset": run["dataset"], "augment": {"rotate": 20}, "seed": 1}
    assert [len(each["changed"]) for each in shared_lab.client.call("POST", "/forms/augmentations", json=asked)] == [
        5
    ] * 3
