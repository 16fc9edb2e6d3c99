"""The endings of the file names that tables have."""

from pathlib import PurePath

TEXT = (".csv", ".tsv", ".psv", ".tab", ".txt", ".asc", ".data", ".dat", ".train", ".test")
JSON_LINES = (".jsonl", ".ndjson", ".json")
FEATHER = (".feather", ".arrow")
TABLES = (*TEXT, *JSON_LINES, *FEATHER, ".parquet", ".xlsx", ".dta", ".arff")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")

IN_WORDS = (
    ".csv, .tsv, .txt, .data, .xlsx, .parquet, .feather, .jsonl, .dta or .arff "
    "(each may be compressed as .gz, .bz2, .xz or .zip)"
)


def table_stem(path: str | PurePath) -> str | None:
    """A file's name without its ending, if that ending is a table's."""
    file = PurePath(path)
    if (ending := file.suffix.lower()) in COMPRESSED:
        return table_stem(file.stem) or (file.stem if ending == ".zip" else None)
    return file.stem if ending in TABLES else None
