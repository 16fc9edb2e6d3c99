"""The data sets that `data.name` can name."""

from pathlib import Path

from pydantic import Field

from fairtune.data.acs.settings import AcsIncomeSettings
from fairtune.data.settings import BagSettings, DataSettings
from fairtune.data.table.settings import TableSettings
from fairtune.settings import Number

BUNDLED = Path(__file__).parent / "bundled"


class AdultSettings(BagSettings):
    loader = "fairtune.data.adult:load"

    def files(self) -> list[Path]:
        return [BUNDLED / "adult.parquet"]


class BiasedMnistSettings(DataSettings):
    kind = "images"
    loader = "fairtune.data.biased_mnist:load"

    q: Number = Field(0.99, ge=0, le=1)

    def files(self) -> list[Path]:
        return [BUNDLED / "mnist-masks.npz"]


SOURCES: dict[str, type[DataSettings]] = {
    "adult": AdultSettings,
    "acs-income": AcsIncomeSettings,
    "table": TableSettings,
    "biased-mnist": BiasedMnistSettings,
}
