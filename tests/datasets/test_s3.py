import os
import shutil
import sys
import uuid

import boto3
import pytest
from moto.server import ThreadedMotoServer

from stoker.datasets.families import survey
from stoker.spec.data import DataSpec
from tests.datasets.samples import content_of, encoded, fill, noise, write


@pytest.fixture(scope="module")
def client():
    """A real S3 server on loopback, and an environment that leads nowhere else."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield boto3.Session().client("s3", endpoint_url=endpoint)
        server.stop()


@pytest.fixture
def bucket(client):
    name = uuid.uuid4().hex
    client.create_bucket(Bucket=name)
    return name


def upload(client, bucket, folder):
    for path in folder.rglob("*"):
        key = f"pets/{path.relative_to(folder)}"
        client.put_object(
            Bucket=bucket, Key=f"{key}/" if path.is_dir() else key, Body=b"" if path.is_dir() else path.read_bytes()
        )


def test_a_prefix_gives_what_its_folder_gives_and_notices_new_images(client, bucket, source, imported):
    fill(source, {"chat é [1]": 5, "dog*": 5, ".hidden": 1})
    upload(client, bucket, source)
    url = f"s3://{bucket}/pets/"
    first, before = imported(url), survey(DataSpec(path=url))
    assert content_of(first) == content_of(imported(source))
    assert (survey(DataSpec(path=url)), before.images) == (before, 10)
    client.put_object(Bucket=bucket, Key="pets/dog*/new.png", Body=encoded(noise("new")))
    assert survey(DataSpec(path=url)).id != before.id
    assert imported(url, previous=first).decoded == 1


def test_an_archive_and_a_list_in_a_bucket(client, bucket, source, tmp_path, imported):
    paths = fill(source, {"a": 4, "b": 4})
    expected = content_of(imported(source))
    shutil.move(shutil.make_archive(tmp_path / "set", "zip", source), source)
    write(source / "list.txt", "".join(f"{path} {'ab'.index(path[0])}\n" for path in paths).encode())
    write(source / "labels.txt", b"a\nb\n")
    upload(client, bucket, source)
    assert content_of(imported(f"s3://{bucket}/pets/set.zip")) == expected
    assert content_of(imported(f"s3://{bucket}/pets/list.txt")) == expected


def test_a_missing_prefix_or_bucket_is_refused(bucket, refusal):
    assert "does not exist" in refusal(f"s3://{bucket}/absent")
    assert "does not exist" in refusal("s3://absent/pets")


def test_incomplete_credentials_are_explained(bucket, refusal, monkeypatch):
    # Half a key pair ends the search for credentials at the environment.
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    message = refusal(f"s3://{bucket}/pets")
    assert "Partial credentials" in message
    assert "AWS_ACCESS_KEY_ID" in message


def test_the_missing_extra_is_named(client, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert "pip install 'stoker[s3]'" in refusal("s3://bucket/pets")
