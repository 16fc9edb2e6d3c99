"""Durable files that carry the format version."""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from fairtune.errors import InputError

M = TypeVar("M", bound=BaseModel)

FORMAT_VERSION = 2
FORMAT_KEY = "fairtune.format"
UNFINISHED_SUFFIX = ".tmp"


def write_durably(path: Path, content: bytes) -> None:
    """Write a file so that after a crash it is either whole or as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED_SUFFIX}")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_table(path: Path, table: pa.Table) -> None:
    """Write a Parquet file durably, with the format version."""
    buffer = pa.BufferOutputStream()
    versioned = table.replace_schema_metadata({FORMAT_KEY: str(FORMAT_VERSION)})
    pq.write_table(versioned, buffer, compression="zstd")
    write_durably(path, buffer.getvalue().to_pybytes())


def read_table(path: Path, *, text_as_codes: bool = False) -> pa.Table:
    """Read a Parquet file. As codes, text that repeats is read several times faster."""
    try:
        # Copied into Arrow's memory. A thread of Arrow's may let go of it after `read` returns,
        # and one that frees Python's bytes while Python exits aborts the process.
        copy = pa.BufferOutputStream()
        copy.write(path.read_bytes())
        content = pa.BufferReader(copy.getvalue())
        coded = pq.read_schema(content).names if text_as_codes else None
        table = pq.ParquetFile(content, read_dictionary=coded).read()
    except pa.ArrowException as error:
        raise InputError(f"{path}: the file is damaged: {error}") from None
    metadata: Mapping[bytes, bytes] = table.schema.metadata or {}
    check_format(path, int(metadata.get(FORMAT_KEY.encode(), FORMAT_VERSION)))
    return table


def read_model(path: Path, model: type[M]) -> M:
    """Read a JSON file. Raises `InputError` if it is damaged, or of a newer format."""
    try:
        stored = json.loads(path.read_bytes())
        check_format(path, stored["format"])
        return model.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: the file is damaged: {str(error).splitlines()[0]}") from None


def check_format(path: Path, version: int) -> None:
    """Raise `InputError` for a file that a newer fairtune wrote."""
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: written in format {version} by a newer fairtune; "
            f"this one reads up to format {FORMAT_VERSION}"
        )
