import pickle
from pathlib import Path

import pytest

from fairtune.core.errors import InputError
from fairtune.store import checkpoints
from fairtune.store.checkpoints import Storage, StoredCheckpoint, checked_storage


@pytest.fixture(params=["folder", "s3"])
def storage(request, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MIN_SECONDS_BETWEEN_SAVES", 0)
    if request.param == "folder":
        yield Storage(checked_storage(tmp_path), "sweep")
        return
    from moto.server import ThreadedMotoServer

    for name, value in {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    host, port = server.get_host_and_port()
    local = f"endpoint_override={host}:{port}&scheme=http&region=us-east-1"
    yield Storage(checked_storage(f"s3://bucket/prefix?{local}&allow_bucket_creation=1"), "sweep")
    server.stop()


def test_another_process_finds_the_latest_checkpoint_until_it_is_deleted(storage):
    elsewhere = pickle.loads(pickle.dumps(storage))
    with pytest.raises(InputError, match="not shared"):
        elsewhere.check()
    storage.prepare()
    elsewhere.check()
    assert StoredCheckpoint(storage, "pack").load() is None
    for state in (b"epoch 1", b"epoch 2"):
        StoredCheckpoint(storage, "pack").offer(lambda state=state: state)
    assert StoredCheckpoint(elsewhere, "pack").load() == b"epoch 2"
    storage.delete(["pack", "absent"])
    assert elsewhere.read("pack") is None
    storage.clear()
    with pytest.raises(InputError):
        elsewhere.check()


def test_a_truncated_checkpoint_is_ignored(tmp_path):
    storage = Storage(str(tmp_path), "sweep")
    storage.write("pack", b"weights" * 100)
    file = tmp_path / "sweep/pack"
    file.write_bytes(file.read_bytes()[:-1])
    assert storage.read("pack") is None


def test_failing_storage_is_an_error_at_the_start_and_later_only_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MIN_SECONDS_BETWEEN_SAVES", 0)
    (tmp_path / "file").touch()
    storage = Storage(str(tmp_path / "file"), "sweep")
    with pytest.raises(InputError, match="--storage: can't be written"):
        storage.prepare()
    checkpoint = StoredCheckpoint(storage, "pack")
    checkpoint.offer(lambda: b"state")
    assert (checkpoint.exists, "file" in checkpoint.problem) == (False, True)


def test_storage_as_people_type_it():
    assert checked_storage("file:///mnt/x") == checked_storage(" /mnt/x/ ") == "/mnt/x"
    assert checked_storage("~/x") == str(Path.home() / "x")
    assert checked_storage("S3://bucket/x") == "s3://bucket/x"
    mistyped = ("s3://", "s3:/bucket", "s3:bucket/x", "s3://[x", "file://", "~no-such-user/x")
    for bad in ("", *mistyped, "ftp://me:hunter2@host/x", "me@host:/x", "file://nfs/share"):
        with pytest.raises(InputError, match=r"^--storage: expected a folder[^@]*$"):
            checked_storage(bad)
