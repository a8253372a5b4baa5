"""Through a real server, as a user would."""

import pytest
import torch
from playwright.sync_api import expect
from safetensors.torch import load_file

from stoker.runtime.checkpoints import WEIGHTS, Checkpoints
from stoker.runtime.errors import ForbiddenError
from tests.generation.tiny import SYSTEM
from tests.web.browser import serious_findings
from tests.web.conftest import browser, complaints, page  # noqa: F401

BRIEF = ["steps=3", "batch_size=8", "seed=1", "precision=float32", "optimizer.name=sgd", "optimizer.lr=0.5"]


def test_train_look_and_predict(shared_lab, base, colours, workshop, page):  # noqa: F811
    lab = shared_lab
    (lab.work / "tiny").symlink_to(base())
    # On two ranks, whose shares have unequally many answer tokens.
    done = lab.cli("train", colours, "model=tiny", "parallel.workers=2", *BRIEF)
    assert "The task is generation" in done.stderr and "Expected: " in done.stderr
    run = lab.client.ls()[0]["id"]
    assert [each["name"] for each in lab.client.show(run)["texts"]] == ["sample 1", "sample 2", "sample 3"]
    settings = {"steps": 3, "batch_size": 8, "precision": "float32", "optimizer": {"name": "sgd", "lr": 0.5}}
    alone = workshop.weights(workshop.train(colours, model=base(), **settings).run.id)
    together = load_file(Checkpoints(lab.home.run(run).checkpoints).select("last").path / WEIGHTS)
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=1e-4)

    shown = lab.cli("data", "show", "colours").stdout
    assert f"<start>system\n{SYSTEM}</s>\n<start>user\nwhat of sky</s>\n<start>assistant\n[[blue</s>]]" in shown
    other = lab.client.data_example("colours", model=base("gpt2", "none"))
    assert [part["text"] for part in other["sequences"][0] if part["marked"]] == [" blue</s>"]
    (answer,) = lab.json("predict", run, "--text", "and sky")
    assert (answer["text"], answer["task"]) == ("and sky", "generation") and isinstance(answer["answer"], str)

    page.goto("/datasets/colours")
    expect(page.get_by_label("The example's tokens").locator("mark")).to_have_text("blue</s>")
    assert not serious_findings(page)
    page.goto(f"/runs/{run}/curves")
    expect(page.get_by_text("Expected: ")).to_have_count(3)
    assert {"rerun", "fork"} <= {*lab.client.call("GET", f"/actions/run?id={run}")[run]}
    lab.client.data_rm("colours")
    assert not {"rerun", "fork"} & {*lab.client.call("GET", f"/actions/run?id={run}")[run]}
    evaluation = lab.client.evaluate(run)
    assert evaluation["loss"] == lab.client.show(run)["summary"]["test/loss"] and evaluation["base"]["loss"]
    assert "tuned with LoRA of rank 16." in lab.client.report(run, lab.work / "report.html").read_text()
    page.goto(f"/runs/{run}/results")
    page.get_by_label("Prompt").fill("and sky")
    page.get_by_role("button", name="Ask").click()
    said = page.get_by_label("What the model says")
    expect(said).to_contain_text("Before training")
    expect(said).to_contain_text(f"After training{answer['answer'][:5]}")
    expect(page.get_by_text("Exact match", exact=True)).to_be_visible()


def test_only_a_member_may_have_a_models_code_run(shared_lab, base, colours):
    shared_lab.client.data_add(colours, name="shown")
    guest = shared_lab.account("visitor", "guest")
    for model in ({"name": "lab/own", "trust_remote_code": True}, {"name": base()}):
        with pytest.raises(ForbiddenError, match="An admin can make you a member"):
            guest.call("POST", "/runs", json={"spec": {"data": "shown", "model": model}})
