"""From a table of texts to an answer, in the browser alone."""

import re

from playwright.sync_api import expect

from tests.text.tiny import rows, write_encoder, write_table
from tests.web.browser import serious_findings
from tests.web.test_scientist import MARKUP, choose

MISFILED = f"my old bus {MARKUP}"


def test_the_whole_job(page, shared_lab):
    table = [(*row, "test" if number < 12 else "train") for number, row in enumerate(rows())]
    file = write_table(shared_lab.work / "topics.csv", [*table, (MISFILED, "None", "test")], ("text", "label", "split"))
    page.goto("/datasets")
    choose(page, "Choose an archive or a file", file)
    expect(page.get_by_role("heading", name="topics")).to_be_visible()
    page.get_by_label("Split").get_by_text("test").click()
    page.get_by_placeholder("All classes").click()
    page.get_by_role("option", name="None").click()
    expect(page.get_by_text("5 texts", exact=True)).to_be_visible()
    expect(page.get_by_text(MISFILED)).to_be_visible()
    assert serious_findings(page) == []

    page.get_by_role("link", name="Train on it").click()
    page.get_by_role("button", name="Model").click()
    expect(page.get_by_role("textbox", name="Max length")).to_be_visible()
    expect(page.get_by_role("button", name="Augmentation")).to_have_count(0)
    expect(page.get_by_role("textbox", name="Input size")).to_have_count(0)
    page.get_by_role("combobox", name="Network").fill(write_encoder(shared_lab.work / "encoder"))
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Length, batch and seed").click()
    page.get_by_role("textbox", name="Epochs").fill("10")
    page.get_by_role("textbox", name="Seed").fill("1")
    page.get_by_role("button", name="Optimizer").click()
    page.get_by_role("textbox", name="Learning rate").fill("0.003")
    page.get_by_role("button", name="Start training").click()

    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_text(MISFILED).first).to_be_visible()
    page.get_by_role("button", name=re.compile("texts of 007 taken for 007")).click()
    page.get_by_role("dialog").get_by_text(table[1][0], exact=True).click()
    box, said = page.get_by_role("textbox", name="Text"), page.get_by_role("status", name="What the model says")
    expect(box).to_have_value(table[1][0])
    expect(said.locator("p").first).to_have_text("007")
    box.fill("the rain is here")
    box.press("Enter")
    expect(said.locator("p").first).to_have_text("N/A")
    page.get_by_role("button", name="Download the model").click()
    expect(page.get_by_role("menuitem")).to_contain_text(["ONNX", "Safetensors", "Transformers folder"])
    assert serious_findings(page) == []
    page.keyboard.press("Escape")
