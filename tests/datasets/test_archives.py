import io
import os
import shutil
import tarfile
import zipfile

import pytest

from stoker.datasets.families import survey
from stoker.datasets.sources import archives
from stoker.spec.data import DataSpec
from tests.datasets.samples import content_of, encoded, fill, noise, write


def zip_of(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def tar_of(path, name, **fields):
    """One header and no content."""
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return write(path, info.tobuf() + bytes(1024))


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_gives_what_its_folder_gives(source, tmp_path, imported, format):
    fill(source, {"pets/chat é": 12, "pets/chat": 12, "__MACOSX/pets/chat": 1, "pets/.cache": 1})
    archive = shutil.make_archive(tmp_path / "pets", format, source)
    assert survey(DataSpec(path=archive)).images is None
    assert content_of(imported(archive)) == content_of(imported(source / "pets"))


def test_a_repacked_archive_decodes_only_new_images(source, tmp_path, imported):
    fill(source, {"a": 5, "b": 5})
    first = imported(shutil.make_archive(tmp_path / "set", "zip", source))
    fill(source, {"a": 2}, start=5)
    assert imported(shutil.make_archive(tmp_path / "set", "zip", source), previous=first).decoded == 2


def test_names_from_windows_and_macos(tmp_path, imported):
    path = zip_of(tmp_path / "set.zip", {"cafXX\\1.png": encoded(noise(1)), "tea\\1.png": encoded(noise(2))})
    write(path, path.read_bytes().replace(b"cafXX", "café".encode()))
    assert imported(path).classes == ["café", "tea"]


def windows_zip(path, members, encoding):
    """zipfile writes no other names than UTF-8, so each is swapped for a stand-in of its length."""
    names = {f"{place:#>{len(name.encode(encoding))}}": name for place, name in enumerate(members)}
    content = zip_of(path, {stand_in: members[name] for stand_in, name in names.items()}).read_bytes()
    for stand_in, name in sorted(names.items(), key=lambda pair: -len(pair[0])):
        content = content.replace(stand_in.encode(), name.encode(encoding))
    return write(path, content)


@pytest.mark.parametrize(
    ("encoding", "classes", "is_asked"),
    [
        ("cp437", ["Kürbis", "Möhre"], False),
        ("cp850", ["blåbær", "rødbete"], False),
        ("cp866", ["кошка", "собака"], False),
        ("gbk", ["狗", "猫"], True),
        ("cp932", ["ソファ", "表"], True),
    ],
)
def test_a_zip_in_a_code_page_of_windows(tmp_path, imported, refusal, encoding, classes, is_asked):
    members = {f"{name}/{number}.png": encoded(noise((name, number))) for name in classes for number in range(4)}
    path = windows_zip(tmp_path / "set.zip", members, encoding)
    assert imported(path, encoding=encoding).classes == classes
    if is_asked:
        assert f"gives '{classes[0]}'" in refusal(path)
    else:
        assert imported(path).classes == classes


def test_links_within_a_tar_are_followed(source, tmp_path, imported):
    fill(source, {"a": 2, "b": 2})
    os.link(source / "a/0.png", source / "a/hard.png")
    (source / "a/soft.png").symlink_to("../b/1.png")
    dataset = imported(shutil.make_archive(tmp_path / "set", "tar", source))
    assert dataset.duplicates == [["a/0.png", "a/hard.png"], ["a/soft.png", "b/1.png"]]


@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "/out.png", "..\\out.png", "C:\\out.png"])
def test_members_that_point_outside_are_refused(tmp_path, refusal, name):
    assert "points outside" in refusal(zip_of(tmp_path / "set.zip", {name: b""}))
    assert "points outside" in refusal(tar_of(tmp_path / "set.tar", name))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_links_that_point_outside_are_refused(tmp_path, refusal, kind):
    for target in (str(tmp_path / "other.png"), "../../other.png"):
        assert "'a/0.png', which points outside" in refusal(
            tar_of(tmp_path / "set.tar", "a/0.png", type=kind, linkname=target)
        )


def test_limits_are_applied_to_headers(tmp_path, refusal, monkeypatch):
    assert "limit for one member is 2 GiB" in refusal(tar_of(tmp_path / "set.tar", "a/0.png", size=3 << 30))
    assert "limit is 100 times" in refusal(tar_of(tmp_path / "set.tar", "a/0.png", size=1 << 30))
    monkeypatch.setattr(archives, "MOST_MEMBERS", 2)
    assert "more than 2 members" in refusal(zip_of(tmp_path / "set.zip", dict.fromkeys("abc", b"")))


@pytest.mark.parametrize("format", ["zip", "tar", "gztar"])
def test_an_archive_that_is_cut_short_is_refused(source, tmp_path, refusal, format):
    fill(source, {"a": 20, "b": 20})
    archive = shutil.make_archive(tmp_path / "set", format, source)
    os.truncate(archive, os.stat(archive).st_size * 3 // 4)  # noqa: PTH116
    assert "damaged or cut short" in refusal(archive)


def test_a_tar_that_ends_between_two_members_is_refused(source, tmp_path, refusal):
    fill(source, {"a": 5, "b": 5})
    archive = shutil.make_archive(tmp_path / "set", "tar", source)
    with tarfile.open(archive) as whole:
        os.truncate(archive, whole.getmembers()[-1].offset)
    assert "damaged or cut short" in refusal(archive)


def test_a_locked_zip_is_refused(tmp_path, refusal):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a/0.png", b"secret")
        archive.infolist()[0].flag_bits |= 1
    assert "locked with a password" in refusal(write(tmp_path / "set.zip", file.getvalue()))
