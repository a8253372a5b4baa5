import numpy as np
from playwright.sync_api import expect

from tests.datasets.samples import write
from tests.datasets.test_near_duplicates import photo, saved
from tests.web.browser import serious_findings


def test_from_a_dataset_with_near_duplicates_to_its_cross_validation(page, shared_lab):
    folder = shared_lab.work / "photos"
    for number in range(20):
        write(folder / f"{number % 2}/{number}.png", np.asarray(photo(number, (24, 24))))
    write(folder / "0/again.png", np.asarray(saved(photo(0, (24, 24)), 90)))
    shared_lab.client.data_add(folder)
    page.goto("/datasets/photos")
    expect(page.get_by_role("row", name="0/0.png 0/again.png")).to_be_visible()

    page.goto("/new?data.path=photos&steps=2")
    page.get_by_role("button", name="Validation and checkpoints").click()
    page.get_by_role("textbox", name="Cross-validation folds").fill("2")
    page.get_by_role("button", name="2 runs").click()
    expect(page.get_by_role("columnheader", name="fold 2")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Held-out answers").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 21
    assert serious_findings(page) == []
