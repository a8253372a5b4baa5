"""One part of an upload, as the server unpacks it."""

import io
import tarfile

import pytest

from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.server.uploads.folder import UploadFolder
from stoker.spec.limits import UPLOAD_OFFSET


def archive(name, content, offset=0):
    member = tarfile.TarInfo(name)
    member.size, member.pax_headers = len(content), {UPLOAD_OFFSET: str(offset)}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as written:
        written.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "bad",
    [archive("a/b", b"2" * 900, 3)[:2000], archive("a/b", b"2", 4), archive("a/b", b"2", -1), archive("a/../b", b"2")],
    ids=["cut short", "after a gap", "before the start", "outside"],
)
def test_a_bad_part_is_refused_and_the_upload_goes_on(tmp_path, bad):
    asked = {"key": "any", "machine": "any", "parts": 2, "files": 2, "bytes": 1000}
    upload = UploadFolder.begin(Home(tmp_path).create(), "ada", asked)
    upload.receive(0, archive("a/b", b"one"))
    with pytest.raises(StokerError, match="Part 1"):
        upload.receive(1, bad)
    upload.receive(1, archive("a/b", b"two", 3))
    assert (upload.whole() / "a/b").read_bytes() == b"onetwo"
