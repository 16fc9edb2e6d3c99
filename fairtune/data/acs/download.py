"""Fetching the Census Bureau's 2018 person files, and caching the columns that are used."""

import os
import shutil
import sys
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path

import pandas as pd

from fairtune.core.errors import InputError, cause
from fairtune.core.spelling import spelled
from fairtune.data.acs.columns import read_person_file
from fairtune.data.acs.states import person_file

CENSUS_URL = "https://www2.census.gov/programs-surveys/acs/data/pums/2018/1-Year"
MIRROR_VARIABLE = "FAIRTUNE_ACS_URL"

_TIMEOUT_SECONDS = 30


def download(states: Sequence[str], folder: Path) -> None:
    for done, state in enumerate(states):
        url = f"{os.environ.get(MIRROR_VARIABLE, CENSUS_URL).rstrip('/')}/csv_p{state}.zip"
        print(f"Downloading {url} ({done + 1} of {len(states)})", file=sys.stderr)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
                _fetch(url, state, Path(scratch)).replace(folder / f"{state}.parquet")
        except (
            OSError,
            ValueError,
            KeyError,
            HTTPException,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            others = f", and likewise for {', '.join(states[done + 1 :])}" * (state != states[-1])
            raise InputError(
                f"acs-income: the download failed ({cause(error)}). Fetch {url} elsewhere, unzip "
                f"it and put {person_file(state)} in {folder}{others}; or name a file or folder "
                f"with the data in {spelled('data.path')}"
            ) from None


def _fetch(url: str, state: str, scratch: Path) -> Path:
    archive, kept = scratch / "download.zip", scratch / "kept.parquet"
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply, archive.open("wb") as file:
        shutil.copyfileobj(reply, file)
    with zipfile.ZipFile(archive) as opened:
        table = read_person_file(Path(opened.extract(person_file(state), scratch)))
    cells = {column.header: column.by_row(column.texts) for column in table.columns.values()}
    pd.DataFrame(cells).to_parquet(kept)
    return kept
