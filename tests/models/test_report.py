import re
import shutil
from html.parser import HTMLParser

import pytest

from stoker.cli.blocks import print_blocks
from stoker.runtime.errors import StokerError
from stoker.server.reports.blocks import draw
from tests.vision.studio import write_shapes

MARKUP = "<img src=x onerror=alert(1)>\"'&[b]"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += f"{text} "


@pytest.fixture(scope="module")
def told(module_lab):
    """What `stoker train` printed for the run "written"."""
    folder = write_shapes(module_lab.work / "shapes")
    (folder / "box").rename(folder / MARKUP)
    shutil.move(folder / "bars" / "000.png", folder / "stripes" / "<b>misfiled.png")
    return module_lab.cli("train", folder, "name=written", "epochs=8", "batch_size=8", "seed=1", "env.KEY=hush").stdout


def test_train_ends_on_a_verdict_and_the_report_holds_it_all(shared_lab, told):
    run, evaluation = shared_lab.client.show("written"), shared_lab.client.evaluate("written")
    assert (run["verdict"], run["warnings"]) == (evaluation["verdict"], evaluation["warnings"])
    assert "Accuracy is" in told and "too few images" in told and "data.folds" in told
    assert evaluation["label_errors"][0]["path"] == "stripes/<b>misfiled.png"

    shared_lab.cli("report", "written", "--output", "out/report.html", "--threshold", "0.125")
    html = (shared_lab.work / "out/report.html").read_text()
    page = Parsed(html)
    wanted = [
        run["verdict"],
        *run["warnings"],
        MARKUP,
        "<b>misfiled.png",
        "0.125",
        "batch_size",
        "train split",
        "val/loss",
    ]
    wanted += [block["title"] for block in evaluation["blocks"][1:]] + ["AdamW", "convnet", "60 images"]
    assert [each for each in wanted if each not in page.text] == []
    assert not re.search("<script|<img src=x|https?:|url\\(|hush", html)
    addresses = [value for _, named in page.tags for key, value in named.items() if key in ("src", "href")]
    assert addresses and all(each.startswith("data:image/") for each in addresses)


def test_a_report_replaces_only_a_report(shared_lab, told):
    client, own = shared_lab.client, shared_lab.write("index.html", "mine")
    for message, target in {"exists": own, "ends in .html": shared_lab.work / "report.pdf"}.items():
        with pytest.raises(StokerError, match=message):
            client.report("written", target)
    assert own.read_text() == "mine"
    own.write_text('<meta name="generator" content="Stoker">')
    assert "val split" in client.report("written", own, split="val").read_text()
    with pytest.raises(StokerError, match="threshold"):
        client.evaluate("written", threshold=2)


def test_the_report_of_a_cross_validation_begins_with_all_folds(shared_lab, shapes):
    sweep = shared_lab.json("train", shapes, "data.folds=2", "steps=2")
    text = Parsed(shared_lab.client.report(sweep["id"], shared_lab.work / "folds.html").read_text()).text
    assert text.index("Over 2 folds, accuracy is") < text.index("Methods")
    assert text.index("2-fold cross-validation") < text.index("mean ± std") < text.index("Results of fold")


def test_items_that_bring_a_text_or_a_picture_are_drawn(capsys):
    def gallery(**own):
        items = [{"index": 0, "path": "a.csv:2", "cells": ["late"], **own}]
        return {"kind": "gallery", "title": "Mistakes", "about": "", "columns": ["answer"], "items": items}

    assert MARKUP in Parsed(draw(gallery(text=MARKUP), lambda item: item)).text
    picture = "data:image/png;base64,AAAA"
    assert ("img", {"src": picture, "alt": ""}) in Parsed(draw(gallery(picture=picture), lambda item: item)).tags
    print_blocks([gallery(text=MARKUP)])
    assert MARKUP in capsys.readouterr().out
