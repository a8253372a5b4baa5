"""A folder of images and their labels is dropped, and its view draws the labels."""

from playwright.sync_api import expect

from tests.annotations.writers import NAMES, boxed, some_boxes, write, yolo
from tests.web.browser import serious_findings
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
