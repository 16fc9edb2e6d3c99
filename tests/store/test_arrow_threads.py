"""Arrow's threads must never need the interpreter. One that does as Python exits aborts it."""

import threading
from pathlib import Path

import pyarrow as pa

from fairtune.core.files import read_table, write_table


def test_reading_a_table_leaves_arrows_threads_no_python_object_to_free(tmp_path, monkeypatch):
    path, freed_on = tmp_path / "table.parquet", []
    write_table(path, pa.table({name: range(10) for name in "abcdefgh"}))
    content = path.read_bytes()

    class Watched(bytes):
        def __del__(self):
            freed_on.append(threading.get_ident())

    monkeypatch.setattr(Path, "read_bytes", lambda path: Watched(content))
    # Given Python's own bytes, one of Arrow's threads is the last to hold them in many reads.
    for _ in range(500):
        assert len(read_table(path)) == 10
    assert freed_on == [threading.get_ident()] * 500
