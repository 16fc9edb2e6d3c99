"""Make the bundled Adult table from UCI's adult.data and adult.test.

python scripts/bundle_adult.py FOLDER_WITH_THE_FILES fairtune/data/bundled/adult.parquet
"""

import sys
from pathlib import Path

import pandas as pd

COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]


def read_published(folder: Path) -> pd.DataFrame:
    files = [
        pd.read_csv(folder / name, names=COLUMNS, skipinitialspace=True, comment="|").assign(
            file=name
        )
        for name in ("adult.data", "adult.test")
    ]
    table = pd.concat(files, ignore_index=True)
    # Only adult.test ends its labels with a full stop.
    return table.assign(income=table["income"].str.removesuffix("."))


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    read_published(source).to_parquet(target, compression="zstd", compression_level=19, index=False)
