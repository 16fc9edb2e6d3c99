"""The columns of an ACS person file that ACSIncome uses."""

from pathlib import Path

from fairtune.data.table.columns.table import RawTable
from fairtune.data.table.names import column_key
from fairtune.data.table.read.reader import read_table

NUMBERS = ("AGEP", "SCHL", "WKHP")
CATEGORIES = ("COW", "MAR", "OCCP", "POBP", "RELP", "SEX")
RACE, INCOME, STATE, HOUSEHOLD, WEIGHT = "RAC1P", "PINCP", "ST", "SERIALNO", "PWGTP"


def read_person_file(
    path: Path, with_households: bool = False, with_weights: bool = False
) -> RawTable:
    needed = [("acs-income", name) for name in (*NUMBERS, *CATEGORIES, RACE, INCOME)]
    if with_households:
        needed.append(("households need the Census Bureau's person files", HOUSEHOLD))
    if with_weights:
        needed.append(("weights need the Census Bureau's person files", WEIGHT))
    used = {
        column_key(name) for name in (*NUMBERS, *CATEGORIES, RACE, INCOME, STATE, HOUSEHOLD, WEIGHT)
    }
    return read_table(path, needed, is_read=used.__contains__)
