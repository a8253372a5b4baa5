import csv
import json
import shutil
import socket

import httpx
import pytest
from PIL import Image

from stoker.client.earlier_output import PREDICTIONS, is_replaceable
from stoker.runtime.errors import StokerError
from stoker.server.models.predictor import Predictor
from tests.lab import until
from tests.vision.studio import write_shapes


def test_evaluate_agrees_with_the_run_and_with_predict(shared_lab, learned, shapes):
    report = shared_lab.json("evaluate", learned["id"])
    assert (report["split"], report["classes"]) == ("test", ["bars", "box", "stripes"])
    assert report["accuracy"] == learned["summary"]["test/accuracy"]
    assert report["confusion"] == [[2, 0, 0], [0, 2, 0], [0, 0, 2]]
    top = report["per_class"]["box"]["top_images"][0]
    (answer,) = shared_lab.json("predict", learned["id"], shapes / top["path"])
    assert (answer["path"], answer["label"]) == (str(shapes / top["path"]), "box")
    assert answer["probabilities"]["box"] == pytest.approx(top["probability"], abs=1e-5)


def test_evaluate_shows_mistakes_in_other_images(shared_lab, learned, shapes):
    shutil.copytree(shapes / "bars", shared_lab.work / "new" / "bars")
    shutil.copy(shapes / "box" / "000.png", shared_lab.work / "new" / "bars" / "odd.png")
    text = shared_lab.cli("evaluate", f"{learned['id']}@last", "new").stdout
    assert "21 images" in text and "95.2%" in text and "95% interval" in text
    assert text.splitlines()[-1].split()[:2] == ["bars/odd.png", "box"]


def test_a_run_is_never_scored_on_splits_that_its_dataset_came_back_with(shared_lab):
    lab, source = shared_lab, write_shapes(shared_lab.work / "pruned", seed=4)
    lab.cli("data", "add", source)
    for file in list(source.glob("*/00[0-7].png")):
        file.unlink()
    run = lab.ends(lab.submit(data=str(source), model="lenet", steps=1))
    assert lab.json("show", run["id"])["has_dataset"]
    lab.cli("data", "rm", "pruned")
    assert lab.json("data", "add", source)["id"] == run["dataset"]

    assert not lab.json("show", run["id"])["has_dataset"]
    assert lab.json("evaluate", run["id"])["accuracy"] == run["summary"]["test/accuracy"]
    assert "are not here" in lab.cli("evaluate", run["id"], "--split", "val", status=2).stderr
    assert "other splits" in lab.cli("fork", run["id"], "steps=2", status=2).stderr


def test_a_folder_is_predicted_into_a_safe_csv(shared_lab, learned, shapes):
    folder = shutil.copytree(shapes / "box", shared_lab.work / "=1+1")
    (folder / "0-torn.png").write_bytes(b"torn")
    (folder / "notes.txt").touch()
    done = shared_lab.cli("predict", learned["id"], "=1+1", shapes / "bars" / "000.png", "--output", "out/all.csv")
    assert "Cannot read =1+1/0-torn.png" in done.stderr
    with (shared_lab.work / "out" / "all.csv").open() as file:
        torn, *rows = csv.DictReader(file)
    assert (torn["path"], torn["label"], bool(torn["error"])) == ("'=1+1/0-torn.png", "", True)
    assert [row["label"] for row in rows] == ["box"] * 20 + ["bars"]
    assert rows[0]["probability"] == rows[0]["p(box)"]
    assert (torn["unfamiliar"], rows[0]["unfamiliar"]) == ("", "False")


def test_a_few_images_are_answered_in_each_form(shared_lab, learned, shapes):
    images = [shapes / "bars" / "001.png", shapes / "stripes" / "001.png"]
    table = shared_lab.cli("predict", learned["id"], *images).stdout.splitlines()
    assert [line.split()[1] for line in table] == ["LABEL", "bars", "stripes"]
    shared_lab.cli("predict", learned["id"], *images, "-o", "few.json")
    assert json.loads((shared_lab.work / "few.json").read_text()) == shared_lab.client.predict(learned["id"], *images)


def test_only_earlier_output_is_written_over(shared_lab, learned, shapes):
    lab, run, image = shared_lab, learned["id"], shapes / "bars" / "001.png"
    for name in ("again.csv", "again.json"):
        lab.write(name, "")
        lab.cli("predict", run, image, "-o", name)
        assert is_replaceable(lab.work / name, PREDICTIONS)
    assert "they are for" in lab.cli("predict", run, "again.csv", "-o", "./again.csv", "-f", status=2).stderr
    lab.client.metrics_to_csv(run, lab.client.metrics_to_csv(run, lab.work / "curves.csv"))

    labels = lab.write("mine/predictions.csv", text := "path,label\na.png,box\n")
    assert "--force" in lab.cli("predict", run, image, "-o", labels, status=2).stderr
    with pytest.raises(StokerError, match="--force"):
        lab.client.metrics_to_csv(run, labels)
    with pytest.raises(StokerError, match="not from an earlier prediction"):
        lab.client.predict(run, image, output=labels.parent)
    assert labels.read_text() == text
    assert not is_replaceable(lab.write("labels.json", '[{"text": "a", "label": "b"}]'), PREDICTIONS)
    lab.cli("metrics", run, "--csv", labels, "--force")
    assert labels.read_text().startswith("metric,")


def test_inspect_writes_pictures_and_spares_the_users_own(shared_lab, learned, shapes):
    image = shapes / "box" / "002.png"
    assert "conv2b" in shared_lab.cli("inspect", learned["id"], image).stdout
    inspection = shared_lab.json("inspect", learned["id"], image, "--label", "bars")
    assert (inspection["label"], inspection["grad_cam"]["label"]) == ("box", "bars")
    assert inspection["grad_cam"]["picture"] == "002-inspection/grad-cam.png"
    for view in (inspection, inspection["grad_cam"], *(layer["activations"] for layer in inspection["layers"])):
        assert max(Image.open(shared_lab.work / view["picture"]).size) >= 256
    assert "already holds" in shared_lab.cli("inspect", learned["id"], image, "-o", image.parent, status=2).stderr


def test_an_exported_bundle_predicts_and_trains(shared_lab, learned, shapes):
    shared_lab.cli("export", learned["id"], "--output", "shapes.safetensors")
    image = shapes / "stripes" / "003.png"
    assert shared_lab.json("predict", "shapes.safetensors", image) == shared_lab.json("predict", learned["id"], image)
    assert "Name some" in shared_lab.cli("evaluate", "shapes.safetensors", status=2).stderr
    assert shared_lab.client.evaluate(shared_lab.work / "shapes.safetensors", shapes)["leaked"] is None
    run = shared_lab.json("train", shapes, "model=shapes.safetensors", "steps=1")
    assert run["summary"]["test/accuracy"] == 1


def test_own_network_answers_while_it_trains(shared_lab, shapes):
    shared_lab.write(
        "net.py",
        """
        import time
        from torch import nn

        def build(num_classes):
            print("building")
            net = nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, num_classes))
            net.register_forward_hook(lambda *_: time.sleep(0.02))
            return net
        """,
    )
    run = shared_lab.submit(data=str(shapes), model="net.py:build", steps=10**6, checkpoint_every="1 step")
    shared_lab.until(run, lambda detail: detail["checkpoint"])
    (shared_lab.work / "net.py").unlink()
    steps = set()
    until(
        lambda: (
            steps.add(shared_lab.client.inspect(f"{run}@last", shapes / "box" / "000.png")["step"]) or len(steps) > 5
        )
    )
    detail = shared_lab.client.show(run)
    assert (detail["state"], detail["attempts"]) == ("running", 1)


def test_mistakes_name_the_fix(shared_lab, learned, shapes):
    run, image, client = learned["id"], shapes / "box" / "000.png", shared_lab.client
    torn = shared_lab.write("torn.png", "torn")
    script = shared_lab.script("pass")
    for message, call in {
        "no run .*'nobody'": lambda: client.predict("nobody", image),
        "no checkpoint @999": lambda: client.evaluate(f"{run}@999"),
        "is a command run": lambda: client.predict(script, image),
        "gone.png does not exist": lambda: client.predict(run, shared_lab.work / "gone.png"),
        "No image could be read": lambda: client.predict(run, torn),
        "cannot be read as an image": lambda: client.inspect(run, torn),
        "ends in .onnx or .safetensors": lambda: client.export(run, shared_lab.work / "model.pt"),
        "no file .*gone.safetensors": lambda: client.predict(shared_lab.work / "gone.safetensors", image),
        "size: has no effect": lambda: client.evaluate(run, shapes, size=32),
        "split: expected 'train'": lambda: client.evaluate(run, split="dev"),
        "no folder, file or dataset named 'nothing'": lambda: client.evaluate(run, "nothing"),
    }.items():
        with pytest.raises(StokerError, match=message):
            call()
    assert ".csv or .json" in shared_lab.cli("predict", run, image, "-o", "out.xlsx", status=2).stderr


def test_a_page_can_upload_an_image_and_read_an_evaluation(shared_lab, learned, shapes):
    headers = {"Authorization": f"Bearer {shared_lab.token}"}
    with httpx.Client(base_url=f"{shared_lab.url}/api", headers=headers, trust_env=False, timeout=120) as http:
        model = {"model": learned["id"]}
        answer = http.post("/models/prediction", params=model, content=(shapes / "box" / "000.png").read_bytes())
        assert answer.json()["label"] == "box"
        assert "past the limit" in http.post("/models/prediction", params=model, content=bytes(65 << 20)).text
        job = http.post("/models/evaluations", json={**model, "split": "val"}).json()["id"]
        shared_lab.client.wait_for_job(job)
        report = http.get(f"/models/evaluations/{job}").json()
        cell = report["cells"][-1]
        picture = http.get(f"/datasets/{report['dataset']}/images/val/{cell['indices'][0]}")
        answer = http.post("/models/prediction", params=model, content=picture.content)
        assert answer.json()["label"] == report["classes"][cell["column"]]
        assert http.get(f"/datasets/{report['dataset']}/images/val/999").status_code == 404
        assert http.get(f"/models/files/{job}").status_code == 404


def test_a_users_network_gets_none_of_the_servers_variables(new_lab, shapes, tmp_path):
    lab = new_lab({"SITE": "the admin's"})
    lab.env |= {"MINE": "the server's", "AWS_SECRET_ACCESS_KEY": "the server's"}
    source = f"""
        import os
        from torch import nn
        with open({str(seen := tmp_path / "seen")!r}, "a") as file:
            print([os.environ.get(name) for name in ("SITE", "MINE", "AWS_SECRET_ACCESS_KEY")], file=file)
        def build(num_classes):
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, num_classes))
    """
    lab.start().write("net.py", source)
    run = lab.ends(lab.submit(data=str(shapes), model="net.py:build", steps=1))["id"]
    for ask in (
        lambda: lab.client.evaluate(run, split="val"),
        lambda: lab.client.predict(run, shapes / "box" / "000.png"),
    ):
        seen.unlink()
        ask()
        assert set(seen.read_text().splitlines()) == {str(["the admin's", None, None])}


def test_the_warm_child_leaves_when_idle_and_comes_back(shared_lab, learned):
    model = {"source": str(shared_lab.home.run(learned["id"]).checkpoints), "which": "best"}
    question = {"kind": "predict", "model": model, "image": {"name": "empty", "content": ""}}
    predictor = Predictor(shared_lab.home, idle_seconds=0.1)
    try:
        assert predictor.ask(question)["path"] == "empty"
        first = predictor.child
        until(lambda: first.returncode == 0)
        assert predictor.ask(question)["path"] == "empty"
    finally:
        predictor.close()
    with pytest.raises(StokerError, match="gave no answer"):
        Predictor(shared_lab.home, answer_seconds=0.01).ask(question)


def test_an_unreachable_hub_fails_the_run_and_names_the_fixes(shared_lab, shapes):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(shared_lab.work)}
        run = shared_lab.ends(shared_lab.submit(data=str(shapes), model="resnet18", env=env), "failed")
    assert "model.weights=none" in run["reason"] and "timm/resnet18" in run["reason"]
    assert (run["attempts"], run["checkpoint"]) == (1, None)
    assert "Traceback" not in shared_lab.client.logs(run["id"])
