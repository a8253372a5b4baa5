"""From a folder on a laptop to a downloaded model, in the browser alone."""

import io
import re
import shutil

import numpy as np
import onnxruntime
from PIL import Image
from playwright.sync_api import expect

from tests.tasks.scenes import write_scenes
from tests.web.browser import serious_findings
from tests.web.keyboard import keyboard_faults

MARKUP = "<img src=x onerror=alert(1)>"
SHADES = {"dark": 40, MARKUP: 210}


def picture(shade, seed):
    noise = np.random.default_rng(seed).integers(-30, 30, (16, 16))
    Image.fromarray((shade + noise).astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_shades(folder):
    """Easy to learn, but for one light image that is filed as dark."""
    for number, (split, count) in enumerate({"train": 24, "val": 4, "test": 5}.items()):
        for label, shade in SHADES.items():
            (folder / split / label).mkdir(parents=True)
            for index in range(count):
                (folder / split / label / f"{index}.png").write_bytes(picture(shade, [number, shade, index]))
    (folder / "test/dark/misfiled.png").write_bytes(picture(210, 0))
    (folder / "train/dark/torn.png").write_bytes(b"\x89PNG")
    shutil.copy(folder / "train/dark/0.png", folder / "train/dark/again.png")
    return folder


def choose(page, button, files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(files)


def test_the_whole_job(page, shared_lab):
    page.goto("/")
    expect(page.get_by_role("button", name="Run the demo")).to_be_visible()
    assert serious_findings(page) == []

    choose(page, "Choose a folder", write_shades(shared_lab.work / "shades"))
    expect(page.get_by_role("table", name="Skipped files")).to_contain_text("torn.png")
    expect(page.get_by_role("table", name="Duplicates")).to_contain_text("again.png")
    expect(page.get_by_role("table", name="Class balance")).to_contain_text(MARKUP)
    page.get_by_label("Split").get_by_text("test").click()
    page.get_by_placeholder("All classes").click()
    page.get_by_role("option", name="dark").click()
    expect(page.get_by_text("6 images")).to_be_visible()
    expect(page.get_by_alt_text("misfiled.png")).to_have_js_property("naturalWidth", 16)
    assert serious_findings(page) == []

    page.get_by_role("link", name="Train on it").click()
    page.get_by_role("button", name="Augmentation").click()
    page.get_by_text("Choose", exact=True).click()
    page.get_by_role("textbox", name="Noise").fill("0.05")
    expect(page.get_by_alt_text("Augmented")).to_have_count(15)
    page.get_by_role("button", name="Learning-rate schedule").click()
    page.get_by_role("combobox", name="Schedule").fill("step")
    expect(page.get_by_role("img", name="The schedule, which ends at 0.1%")).to_be_visible()
    page.get_by_role("button", name="For this task").click()
    expect(page.get_by_role("textbox", name="Label smoothing")).to_be_visible()
    page.get_by_role("button", name="Length, batch and seed").click()
    page.get_by_role("textbox", name="Batch size").fill("4")
    page.get_by_role("textbox", name="Seed").fill("1")
    page.get_by_role("textbox", name="Epochs").fill("-3")
    expect(page.get_by_role("textbox", name="Epochs")).to_have_accessible_description(
        re.compile("expected greater than 0")
    )
    assert serious_findings(page) == []
    page.get_by_role("textbox", name="Epochs").fill("6")
    page.get_by_role("button", name="Start training").click()

    page.get_by_role("link", name="See the results").click()
    (run,) = shared_lab.client.ls()
    assert (run["step"], run["spec"]["augment"]) == (6 * 13, {"flip": "horizontal", "noise": 0.05})
    stop = page.get_by_role("table", name="Confusion matrix").locator("[tabindex='0']")
    stop.press("ArrowDown")
    expect(stop).to_have_accessible_name(f"1 image of dark taken for {MARKUP}")
    page.keyboard.press("Enter")
    page.get_by_role("dialog").get_by_alt_text("misfiled.png").click()
    expect(page.get_by_alt_text(f"Grad-CAM for {MARKUP}")).to_be_visible()
    expect(page.get_by_role("table", name="Each class").get_by_role("row", name="dark")).to_contain_text("83.3%")
    expect(page.get_by_text("too few images")).to_be_visible()
    expect(page.get_by_role("img", name="ROC curves")).to_be_visible()
    page.get_by_role("slider", name="Threshold").press("Home")
    moved = page.get_by_role("table", name="Sensitivity and specificity").get_by_role("row", name="dark")
    expect(moved.get_by_role("cell")).to_have_text(["dark", "0", "100.0%", "0.0%", "54.5%"])
    suspects = page.locator("section", has=page.get_by_role("heading", name="Likely label errors"))
    expect(suspects.get_by_role("img").first).to_have_attribute("alt", "test/dark/misfiled.png")
    with page.expect_download() as report:
        page.get_by_role("link", name="Download the report").click()
    assert "Methods" in report.value.path().read_text()

    drop = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "new.png"));
            return transfer;
        }""",
        list(picture(40, 99)),
    )
    page.get_by_role("group", name="Drop an image").dispatch_event("drop", {"dataTransfer": drop})
    expect(page.get_by_role("button", pressed=True)).to_contain_text("dark")
    expect(page.get_by_alt_text("The activations of conv1")).to_be_visible()
    assert serious_findings(page) == []

    page.get_by_role("button", name="Download the model").click()
    with page.expect_download() as download:
        page.get_by_role("menuitem", name="ONNX").click()
    assert download.value.suggested_filename == f"shades-{run['id']}.onnx"
    assert onnxruntime.InferenceSession(download.value.path()).get_outputs()[0].shape[-1] == len(SHADES)

    shared_lab.client.data_rm("shades")
    page.reload()
    expect(page.get_by_text("dataset has been deleted")).to_be_visible()
    expect(page.get_by_role("table", name="Each class").get_by_role("row", name="dark")).to_contain_text("83.3%")
    expect(page.get_by_role("table", name="Likely label errors")).to_contain_text("misfiled.png")
    assert serious_findings(page) == []
    with page.expect_download() as report:
        page.get_by_role("link", name="Download the report").click()
    assert all(part in report.value.path().read_text() for part in ("83.3%", "misfiled.png", "has been deleted"))


def write_measured(folder, count=80):
    """Whole numbers from 0 to 100, which might be classes, in a table that names images from another folder."""
    (folder / "pictures").mkdir(parents=True)
    rows = ["file,light,dark,camera"]
    for index in range(count):
        light = index * 5 % 101
        (folder / f"pictures/{index} é.png").write_bytes(picture(30 + light, index))
        rows.append(f"{index} é.png,{light},{1000 - 2.5 * light},left")
    (folder / "table.csv").write_text("\n".join(rows))
    return folder


def test_from_a_table_of_numbers_to_a_model(page, shared_lab, complaints):
    folder = write_measured(shared_lab.work / "measured")
    # Larger than a part of an upload.
    (folder / "raw.bin").write_bytes(raw := np.random.default_rng(0).bytes(9 * 2**20))
    page.goto("/datasets")
    choose(page, "Choose a folder", folder)
    for role, question, answer in [
        ("textbox", "Label column", "light"),
        ("combobox", "Task", "regression"),
    ]:
        page.get_by_role(role, name=question).fill(answer)
        assert "422" in complaints.pop()
        page.keyboard.press("Tab")
        page.get_by_role("button", name="Import again").click()
    expect(page.get_by_role("table", name="Values")).to_contain_text("light")
    expect(page.get_by_text("For regression")).to_be_visible()
    assert [path.read_bytes() == raw for path in shared_lab.home.uploads.rglob("raw.bin")] == [True]

    page.get_by_role("link", name="Train on it").click()
    page.get_by_role("button", name="Length, batch and seed").click()
    expect(page.get_by_role("button", name="For this task")).to_have_count(0)
    page.get_by_role("textbox", name="Epochs").fill("2")
    page.get_by_role("button", name="Start training").click()
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_text("from always answering the mean")).to_have_count(4)
    expect(page.get_by_role("heading", name="Worst cases")).to_be_visible()
    points = page.get_by_role("img", name="Predicted against true").locator("circle")
    expect(points).to_have_count(8)
    truth = int(points.last.text_content().rpartition(" ")[2])
    points.last.click()
    chosen = page.get_by_role("dialog").locator("img").first
    assert int(chosen.get_attribute("alt").removeprefix("pictures/").split()[0]) * 5 % 101 == truth
    page.keyboard.press("Escape")
    plot = page.get_by_role("img", name="Predicted against true")
    expect(plot).to_be_focused()
    highest = max(int(text.rpartition(" ")[2]) for text in points.all_text_contents())
    page.keyboard.press("End")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("button").nth(1)).to_contain_text(f"rue {highest}")
    page.get_by_role("dialog").get_by_role("button").nth(1).press("Enter")
    expect(page.locator("main div:focus").get_by_alt_text("Grad-CAM for light")).to_be_visible()
    assert keyboard_faults(page) == []
    assert serious_findings(page) == []

    page.get_by_role("button", name="Download the model").click()
    with page.expect_download() as download:
        page.get_by_role("menuitem", name="ONNX").click()
    assert onnxruntime.InferenceSession(download.value.path()).get_outputs()[0].shape[-1] == 1

    page.goto("/datasets")
    page.get_by_role("button", name="Import options").click()
    page.get_by_role("combobox", name="Task").fill("regression")
    expect(page.get_by_role("textbox", name="Min per class")).to_have_count(0)
    page.get_by_role("textbox", name="Label column").fill("dark, light")
    page.get_by_role("textbox", name="Root").fill("pictures")
    page.get_by_role("button", name="Browse the server").click()
    page.get_by_role("textbox", name="Path").fill(str(folder / "table.csv"))
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("table", name="Values").get_by_role("row")).to_contain_text(["column", "dark", "light"])


def test_a_file_that_holds_no_dataset_is_refused_in_words(page, shared_lab, complaints):
    page.goto("/datasets")
    choose(page, "Choose an archive", shared_lab.write("notes.pdf", "no images"))
    expect(page.get_by_role("alert")).to_contain_text("Give a folder of class folders, a zip or tar archive")
    assert "422" in complaints.pop()


def test_a_folder_with_several_labels_is_imported_and_learnt(page, shared_lab):
    folder = write_scenes(shared_lab.work / "scenes", 60).parent
    page.goto("/datasets")
    choose(page, "Choose a folder", folder)
    expect(page.get_by_role("table", name="Label balance")).to_contain_text("pond")
    page.get_by_role("link", name="Train on it").click()
    page.get_by_role("button", name="Length, batch and seed").click()
    page.get_by_role("textbox", name="Epochs").fill("2")
    page.get_by_role("button", name="Start training").click()
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_role("table", name="Each label")).to_contain_text("threshold")
