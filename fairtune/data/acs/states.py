"""The states of the American Community Survey, and the files that hold them."""

import re
from pathlib import Path

FIPS = {
    **{"al": 1, "ak": 2, "az": 4, "ar": 5, "ca": 6, "co": 8, "ct": 9, "de": 10, "dc": 11},
    **{"fl": 12, "ga": 13, "hi": 15, "id": 16, "il": 17, "in": 18, "ia": 19, "ks": 20, "ky": 21},
    **{"la": 22, "me": 23, "md": 24, "ma": 25, "mi": 26, "mn": 27, "ms": 28, "mo": 29, "mt": 30},
    **{"ne": 31, "nv": 32, "nh": 33, "nj": 34, "nm": 35, "ny": 36, "nc": 37, "nd": 38, "oh": 39},
    **{"ok": 40, "or": 41, "pa": 42, "ri": 44, "sc": 45, "sd": 46, "tn": 47, "tx": 48, "ut": 49},
    **{"vt": 50, "va": 51, "wa": 53, "wv": 54, "wi": 55, "wy": 56, "pr": 72},
}
"""Postal codes, with the numbers that the ST column and the Census Bureau's file names use."""

_DATA_FILE = re.compile(r"(?!psam_h|[.~]).*\.(csv|tsv|csv\.gz|tsv\.gz|parquet|xlsx)", re.IGNORECASE)


def person_file(state: str) -> str:
    return f"psam_p{FIPS[state]:02}.csv"


def state_of(path: Path) -> str | None:
    """The state that a file's name tells: `ga.csv.gz`, or the Census Bureau's `psam_p13.csv`."""
    stem = path.name.lower().split(".")[0]
    return next((each for each in FIPS if stem == each or f"{stem}.csv" == person_file(each)), None)


def data_files(path: Path) -> list[Path]:
    """A file, or a folder's tables but for the Census Bureau's housing files."""
    if not path.is_dir():
        return [path] if path.exists() else []
    files = [each for each in path.iterdir() if _DATA_FILE.fullmatch(each.name)]
    return sorted(files, key=lambda each: state_of(each) or each.name.lower())
