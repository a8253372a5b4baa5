import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from stoker.client import placement
from stoker.client.uploads import upload
from stoker.control import cleanup
from stoker.control.control import Control
from stoker.launch.launchers.local import LocalLauncher
from stoker.runtime.errors import ConflictError, ForbiddenError, NotFoundError, StokerError
from stoker.server.uploads.folder import UploadFolder
from stoker.spec.limits import UPLOAD_PART_BYTES
from tests.annotations.writers import NAMES, boxed, coco, yolo
from tests.system.scripts import COUNTER, assert_each_step_once


@pytest.fixture(scope="module")
def member(module_lab):
    return module_lab.account("afar")


@pytest.fixture
def afar(member, shared_lab, monkeypatch):
    """A client whose files are not the server's, although they have paths that the server has too."""
    monkeypatch.setattr(placement, "identities", lambda path: ["on another disk"])
    monkeypatch.chdir(shared_lab.work)
    return member


class Broken(Exception):
    pass


def test_a_broken_upload_goes_on_where_it_stopped(member, shared_lab):
    content = os.urandom(3 * UPLOAD_PART_BYTES + 5)
    (file := shared_lab.work / "large").write_bytes(content)
    heard = []

    def break_off(done, total):
        if done >= 2 * UPLOAD_PART_BYTES:
            raise Broken

    with pytest.raises(Broken):
        upload(member, {"a/large": file}, break_off)
    sent = upload(member, {"a/large": file}, lambda done, total: heard.append(done // UPLOAD_PART_BYTES))
    assert heard == [2, 3] and (shared_lab.home.path / sent["path"] / "a/large").read_bytes() == content
    assert upload(member, {"a/large": file}, lambda *_: pytest.fail("it was sent again")) == sent


def test_a_file_that_changes_meanwhile_is_refused(member, shared_lab):
    file = shared_lab.write("changing", "before")
    with pytest.raises(StokerError, match="changed while"):
        upload(member, {"changing": file}, lambda *_: file.write_text("after it"))


def test_labels_are_uploaded_with_their_images(afar, shared_lab):
    boxed(shared_lab.work / "numbered", yolo)
    file = boxed(shared_lab.work / "listed", coco) / "annotations/instances.json"
    for dataset in (afar.data_add("numbered"), afar.data_add(str(file))):
        assert (dataset["task"], dataset["classes"], dataset["skipped"]) == ("detection", NAMES, [])


def test_images_arrive_as_a_dataset_and_a_change_makes_its_next_version(afar, shared_lab):
    folder = shared_lab.images("scans")
    (folder / "dark/broken.png").symlink_to("nowhere")
    first = afar.data_add("scans")
    assert first["source"].endswith(f":{folder}") and first["classes"] == ["dark", "light"]
    assert [each["path"] for each in first["skipped"]] == ["dark/broken.png"]
    assert afar.data_add("scans")["id"] == first["id"]
    shared_lab.images("scans", classes=("dark", "light", "white"))
    assert [afar.data_add("scans")[key] for key in ("name", "version", "user")] == ["scans", 2, "afar"]


def test_a_list_arrives_with_the_images_that_it_names(afar, shared_lab):
    paths = sorted(shared_lab.images("elsewhere").glob("*/*"))
    spelled = [path if place % 2 else f"../{path.relative_to(shared_lab.work)}" for place, path in enumerate(paths)]
    shared_lab.write("lists/train.txt", "".join(f"{path} {place // 6}\n" for place, path in enumerate(spelled)))
    shared_lab.write("lists/labels.txt", "night\nday\n")
    added = afar.data_add("lists/train.txt")
    assert (added["classes"], added["skipped"]) == (["night", "day"], [])
    assert sum(count for split in added["counts"].values() for count in split.values()) == 12


def test_a_table_above_a_folder_arrives_with_it(afar, shared_lab):
    paths = sorted(shared_lab.images("survey/images", classes=[""]).iterdir())
    rows = "".join(f"{path.stem},{('oak', 'ash', 'oak|ash')[place % 3]}\n" for place, path in enumerate(paths))
    shared_lab.write("survey/trees.csv", f"id,labels\n{rows}")
    added = afar.data_add("survey/images", name="trees")
    assert (added["task"], added["classes"], added["skipped"]) == ("multilabel", ["ash", "oak"], [])


def test_texts_arrive_as_files_tables_or_an_archive(afar, shared_lab):
    for number in range(12):
        shared_lab.write(f"letters/{('ham', 'spam')[number % 2]}/{number}.TXT", f"letter {number}")
    for split in ("train", "test"):
        shared_lab.write(f"asked/{split}.csv", "prompt,completion\n" + "".join(f"{split} {n},a\n" for n in range(9)))
    for source in ("letters", shutil.make_archive("packed", "zip", "letters")):
        added = afar.data_add(source)
        assert (added["input"], added["classes"], added["skipped"]) == ("text", ["ham", "spam"], [])
    assert afar.data_add("asked")["counts"]["test"] == {"": 9}
    for name in ("this", "that"):
        shared_lab.write(f"unclear/{name}.csv", "text,label\nhello,a\n")
    with pytest.raises(StokerError, match="Give the one that is meant"):
        afar.data_add("unclear")


def test_mistakes_are_told_in_the_senders_own_paths(afar, shared_lab):
    with pytest.raises(NotFoundError, match="write server:/not/here"):
        afar.data_add("/not/here")
    flat = shared_lab.images("flat", classes=[""])
    with pytest.raises(StokerError, match=f"^{flat} holds 6 images"):
        afar.data_add(flat)


def test_code_arrives_with_its_bulky_data_and_without_its_secrets(afar, shared_lab):
    for name in ("data/.env", ".env", "old/0"):
        shared_lab.write(name, "private")
    for name in ("data/train.bin", "old/run.bin"):
        (shared_lab.work / name).write_bytes(bytes(11 << 20))
    shared_lab.write(".stokerignore", "old/")
    shared_lab.write(".gitignore", "data/")
    (shared_lab.work / "corpus").symlink_to("/usr/share")
    shared_lab.write("go.sh", "#!/bin/sh\nls -A . data; wc -c < data/train.bin; ls -d corpus/doc").chmod(0o755)
    shared_lab.client.drain(machine := shared_lab.client.top()["machines"][0]["name"])
    run = afar.run(["./go.sh"])
    shutil.rmtree(shared_lab.work / "data")
    shared_lab.client.undrain(machine)
    shared_lab.ends(run["id"])
    assert afar.logs(run["id"]).split() == [
        ".:",
        "corpus",
        "data",
        "go.sh",
        "data:",
        "train.bin",
        str(11 << 20),
        "corpus/doc",
    ]
    assert {".env", "old"} <= set(run["code"]["left_out"])


def test_what_a_run_writes_into_uploaded_data_is_fetched_and_reaches_no_other_run(afar, shared_lab, tmp_path):
    (shared_lab.work / "saved").mkdir()
    for name in ("saved/last.pt", "saved/first.pt"):
        (shared_lab.work / name).write_bytes(b"original" + bytes(11 << 20))
    runs = [afar.run(["sh", "-c", "head -c 8 saved/last.pt; echo changed > saved/last.pt"])["id"] for _ in range(2)]
    for run in runs:
        shared_lab.ends(run)
        assert afar.logs(run) == "original"
    fetched = afar.get(runs[0], tmp_path)
    assert [str(path.relative_to(tmp_path)) for path in fetched] == ["work/saved/last.pt", "output.log"]


def test_an_upload_that_a_run_has_written_to_is_sent_anew(member, shared_lab):
    files = {"shared": shared_lab.write("shared", "original")}
    first = upload(member, files)
    linked = {"upload": upload(member, {})["id"], "root": "/", "linked": {"shared": f"{first['path']}/shared"}}
    spec = {"command": ["sh", "-c", f"echo changed > {first['path']}/shared"]}
    shared_lab.ends(member.call("POST", "/runs", json={"spec": spec, "code": linked})["id"])
    assert Path(upload(member, files)["path"], "shared").read_text() == "original"


def test_an_upload_goes_after_a_day_unless_a_run_links_to_it(new_lab):
    home = new_lab().home.create()
    loose, linked = (UploadFolder.at_once(home, "any", "any") for _ in range(2))
    linked.keep_for("abcdefgh")
    home.run("abcdefgh").path.mkdir()
    control = Control(home, LocalLauncher(home.path))
    for days, left in ((0.9, [True, True]), (1.1, [False, True])):
        with control.edit(linked.path.stat().st_mtime + days * 86400) as edit:
            cleanup.forget_uploads(edit)
        assert [loose.path.exists(), linked.path.exists()] == left
    control.launcher.close()


def part(name, size=0, **fields):
    member = tarfile.TarInfo(name)
    for key, value in {"size": size, **fields}.items():
        setattr(member, key, value)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(member, io.BytesIO(bytes(size)))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (part("../../../../escaped"), "outside"),
        (part("/escaped"), "outside"),
        (part("link", type=tarfile.SYMTYPE, linkname="/"), "a link"),
        (part("hole", 1, pax_headers={"STOKER.offset": "1000000"}), "not a plain tar"),
        (part("large", 11), "more than was announced"),
        (b"no archive", "not a plain tar"),
    ],
    ids=range(6),
)
def test_a_bad_part_is_refused_and_counts_for_nothing(member, shared_lab, content, said):
    asked = {"key": "bad", "machine": "any", "parts": 1, "files": 1, "bytes": 10}
    begun = member.call("POST", "/uploads", json=asked)
    with pytest.raises(StokerError, match=said):
        member.call("PUT", f"/uploads/{begun['id']}/0", content=content)
    assert member.call("POST", "/uploads", json=asked)["received"] == 0
    assert not list(shared_lab.work.parent.rglob("escaped"))
    with pytest.raises(ConflictError, match="0 of its 1 parts"):
        member.call(
            "POST",
            "/runs",
            json={"spec": {"command": "true"}, "code": {"upload": begun["id"], "root": "/", "linked": {}}},
        )


def test_an_upload_past_the_limit_or_the_disk_is_refused_before_it_starts(member, shared_lab):
    for size, said in ((2**41, "up to 1 TB"), (min(2**40, shutil.disk_usage(shared_lab.work).free), "are free")):
        with pytest.raises(StokerError, match=said):
            member.call(
                "POST", "/uploads", json={"key": "huge", "machine": "any", "parts": 1, "files": 1, "bytes": size}
            )


def test_a_run_made_offline_is_pushed_and_pushed_again(member, shared_lab, tmp_path):
    laptop = {"STOKER_HOME": str(tmp_path / "laptop"), "STOKER_URL": shared_lab.url}
    laptop["STOKER_TOKEN"] = member.token_add("laptop")["secret"]

    def train(source):
        subprocess.run([sys.executable, "-c", source], env=shared_lab.env | laptop, check=True)

    train(COUNTER)
    (folder,) = (tmp_path / "laptop/runs").iterdir()
    pushed = shared_lab.json("push", folder.name[:4], env=laptop)
    assert [pushed[key] for key in ("state", "user", "step")] == ["finished", "afar", 30]
    assert pushed["history"][0]["began"] < pushed["history"][0]["ended"]
    train(COUNTER.replace("init(", f"init(resume={folder.name!r}, ").replace('run.params["steps"]', "50"))
    assert member.push(shutil.copytree(folder, tmp_path / "baseline"))["id"] == folder.name
    assert member.show(folder.name)["attempts"] == 2
    assert_each_step_once(shared_lab, folder.name)
    assert (member.get(folder.name, tmp_path / "got")[0].read_text(), member.show(folder.name)["step"]) == ("50", 50)
    with pytest.raises(ForbiddenError, match="belongs to afar"):
        shared_lab.account("second").push(folder)
    with pytest.raises(StokerError, match="not the folder of a run"):
        member.call(
            "POST", "/pushes", json={"id": "abcdefgh", "upload": upload(member, {"x": folder / "run.json"})["id"]}
        )
