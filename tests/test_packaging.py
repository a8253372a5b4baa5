"""The wheel, built by way of the source archive, works away from the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

import hatch_build
from tests.lab import REPOSITORY

EXTRAS = [
    "transformers",
    "peft",
    "pyarrow",
    "pillow_heif",
    "s3fs",
    "botocore",
    "sklearn",
    "torchmetrics",
    "tensorboard",
]


def test_the_wheel_serves_the_web_ui_and_does_the_main_job_without_extras(tmp_path, new_lab):
    # With this environment's packages, since the wheel's own dependencies weigh gigabytes.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, REPOSITORY]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(build, env={**os.environ, "PATH": path}, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
        names = archive.namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"stoker"}
    assert "stoker/store/migrations/versions/v1_first_tables.py" in names

    # Only a server that runs from the wheel can answer with this.
    index = site / "stoker/server/static/index.html"
    index.write_text(index.read_text() + "<!-- installed -->")
    (site / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))")
    lab = new_lab({"PYTHONPATH": str(site)}).start()
    assert lab.client.ls() == []
    page = httpx.get(f"{lab.url}/runs/any", trust_env=False).text
    assert page.endswith("<!-- installed -->")
    files = re.findall(r'(?:src|href)="\./([^"]+)"', page)
    assert {name.rpartition(".")[2] for name in files} == {"js", "css", "svg"}
    for name in files:
        assert httpx.get(f"{lab.url}/{name}", trust_env=False).content == index.parent.joinpath(name).read_bytes()

    images = lab.images("shades")
    lab.cli("train", images, "name=shades", "steps=2")
    assert lab.json("predict", "shades", images / "dark/0.png")[0]["label"] in ("dark", "light")
    assert lab.json("evaluate", "shades", images)["images"] == 12
    lab.write("a.csv", "text,label\n" + "".join(f"this is text number {n},{'ab'[n % 2]}\n" for n in range(20)))
    assert "needs the text extra" in lab.cli("train", "a.csv", status=2).stderr


@pytest.mark.parametrize(
    ("version", "is_enough"),
    [
        (None, False),
        ("v18.20.4", False),
        ("v20.19.0", True),
        ("v21.7.0", False),
        ("v22.11.0", False),
        ("v24.1.0", True),
    ],
)
def test_only_a_new_enough_node_is_used(tmp_path, monkeypatch, version, is_enough):
    for name in ("node", "npm") if version else ():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert hatch_build.has_node() == is_enough


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (REPOSITORY / "web/package-lock.json").read_text()
