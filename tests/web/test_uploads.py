"""Files that are dropped into the web UI."""

import numpy as np
import pytest
from playwright.sync_api import expect

from stoker.datasets.images.formats import NO_HEIC
from tests.datasets.test_pixels import QUARTERS, heic
from tests.lab import Lab
from tests.web.test_scientist import choose


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory):
    """A server that lacks the extra `heic`."""
    folder = tmp_path_factory.mktemp("lab")
    (site := folder / "site").mkdir()
    (site / "sitecustomize.py").write_text("import sys; sys.modules['pillow_heif'] = None")
    lab = Lab(folder, {"PYTHONPATH": str(site)}).start()
    yield lab
    lab.close()


def drop(page, *paths):
    """As a file manager does it, with the folders themselves."""
    box = page.get_by_role("group", name="Drop a folder").bounding_box()
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 20, "y": box["y"] + 20, "data": data})


def test_dropped_folders_keep_their_names_and_unreadable_files_are_named(page, shared_lab):
    folder = shared_lab.images("my pets")
    (folder / "dark/phone.heic").write_bytes(heic(QUARTERS))
    for dropped, name in [
        ([folder], "my pets"),
        *[(folder.iterdir(), each) for each in ("dark-light", "dark-light-2")],
    ]:
        page.goto("/datasets")
        drop(page, *dropped)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.get_by_role("table", name="Skipped files")).to_contain_text(f"phone.heic{NO_HEIC}")


def test_a_deleted_versions_number_is_not_used_again(page, shared_lab, complaints):
    shared_lab.client.data_add(folder := shared_lab.images("again"))
    page.goto("/datasets/again")
    page.get_by_role("button", name="Delete").press("Enter")
    page.get_by_role("dialog", name="Delete version 1 of again").get_by_role("button", name="Delete").press("Enter")
    choose(page, "Choose a folder", folder)
    expect(page.get_by_role("table", name="Class balance")).to_be_visible()
    expect(page.get_by_text("version 2", exact=True)).to_be_visible()
    page.goto("/datasets/again@1")
    expect(page.get_by_role("alert")).to_contain_text("Version 1 of again has been deleted")
    complaints[:] = [each for each in complaints if "404" not in each]


def test_an_interrupted_upload_goes_on_where_it_stopped(page, shared_lab, complaints):
    folder = shared_lab.images("large")
    (folder / "raw.bin").write_bytes(raw := np.random.default_rng(0).bytes(17 * 2**20))
    sent, failing = [], ["1"]

    def pass_or_fail(route):
        sent.append(part := route.request.url.rpartition("/")[2])
        if part == "3" and sent.count(part) == 1:
            return None
        return route.abort() if failing and part == failing[0] and failing.pop() else route.continue_()

    page.route("**/api/uploads/*/*", pass_or_fail)
    page.goto("/datasets")
    with page.expect_request("**/api/uploads/*/3"):
        choose(page, "Choose a folder", folder)
    page.reload()
    choose(page, "Choose a folder", folder)
    expect(page.get_by_role("table", name="Class balance")).to_be_visible()
    assert sent == ["0", "1", "1", "2", "3", "3"]
    assert [path.read_bytes() == raw for path in shared_lab.home.uploads.rglob("raw.bin")] == [True]
    assert "ERR_FAILED" in complaints.pop()


def test_an_upload_that_ends_behind_another_view_leaves_that_on_screen(page, shared_lab):
    held = []
    page.route("**/api/uploads", lambda route: held.append(route))
    page.goto("/datasets")
    with page.expect_request("**/api/uploads"):
        choose(page, "Choose a folder", shared_lab.images("slow"))
    page.get_by_role("link", name="Sweeps").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sweeps")
    held.pop().continue_()
    expect(page.get_by_role("alert")).to_contain_text("slow is uploaded")
    assert page.url.endswith("/sweeps")


def test_a_file_that_the_browser_cannot_read_is_skipped_and_named(page, shared_lab):
    folder = shared_lab.images("shrinking")

    def remove_one(route):
        (folder / "light/0.png").unlink(missing_ok=True)
        route.continue_()

    page.route("**/api/uploads", remove_one)
    page.goto("/datasets")
    choose(page, "Choose a folder", folder)
    expect(page.get_by_role("table", name="Skipped files")).to_contain_text("light/0.png")
