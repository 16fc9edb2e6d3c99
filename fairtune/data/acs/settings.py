"""The settings of `data: {name: acs-income}`."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, Self

from pydantic import field_validator

from fairtune.core.errors import InputError, match_name, quoted
from fairtune.core.spelling import spelled
from fairtune.data.acs.states import FIPS, data_files, person_file, state_of
from fairtune.data.settings import JUDGING_KEYS, TabularSettings
from fairtune.data.values import DEFAULT_FRACTIONS, NO_CLUSTER, DataPath, SplitRule, Texts

# The paper's 1,664,500 rows: the fifty states and Puerto Rico.
_WHOLE_SET = tuple(state for state in FIPS if state != "dc")


class AcsIncomeSettings(TabularSettings):
    loader = "fairtune.data.acs.load:load"
    choose_files = ("name", "path", "states", *JUDGING_KEYS)

    path: DataPath | None = None
    states: Texts = ()
    bags: Literal["similar", "random", "household", "none"] = "similar"  # type: ignore[assignment]
    split: SplitRule = DEFAULT_FRACTIONS

    @field_validator("states")
    @classmethod
    def _as_postal_codes(cls, states: tuple[str, ...]) -> tuple[str, ...]:
        written = re.findall(r"[^,;\s]+", " ".join(states))
        if any(len(each) > len("all") for each in written):
            raise ValueError(f"expected postal codes, like [ga, ny]; got {quoted(states)}")
        codes = {match_name("state", each, [*FIPS, "all"]) for each in written}
        return () if "all" in codes else tuple(sorted(codes))

    @field_validator("split")
    @classmethod
    def _not_a_column(cls, split: tuple[float, ...] | str) -> tuple[float, ...]:
        if isinstance(split, str):
            raise ValueError(f"expected four fractions, like {list(DEFAULT_FRACTIONS)}")
        return split

    @field_validator("weight")
    @classmethod
    def _is_the_census_weight(cls, weight: str | None) -> str | None:
        return weight and match_name("column of weights", weight, ["PWGTP"])

    @field_validator("cluster")
    @classmethod
    def _is_the_household(cls, cluster: str | None) -> str | None:
        return cluster and match_name("cluster", cluster, ["SERIALNO", NO_CLUSTER])

    def fetched(self, data_dir: Path) -> Self:
        if self.path is not None:
            return self
        folder, states = data_dir.absolute() / self.name, self.states or _WHOLE_SET
        held = {state_of(path) for path in data_files(folder)}
        # A file that is named after no state may hold any of them.
        if None not in held and (missing := [state for state in states if state not in held]):
            from fairtune.data.acs.download import download

            download(missing, folder)
        return self.model_copy(update={"path": str(folder)})

    def files(self) -> list[Path]:
        by_state = defaultdict(list)
        for path in data_files(Path(self.path)) if self.path else []:
            by_state[state_of(path)].append(path)
        mixed = by_state.pop(None, [])
        states = self.states or list(filter(None, by_state))
        for state in states:
            if len(by_state[state]) > 1:
                names = " and ".join(path.name for path in by_state[state])
                raise InputError(f"{self.path}: {names} both hold {state}; keep one")
            if not by_state[state] and not mixed:
                raise InputError(
                    f"{self.path}: {spelled('data.states')}: nothing here holds {state}; "
                    f"add {state}.csv, {state}.csv.gz or {person_file(state)}"
                )
        if not states and not mixed:
            raise InputError(f"{self.path}: holds no ACS file, such as ga.csv.gz or psam_p13.csv")
        named = [path for state in states for path in by_state[state]]
        return named if self.states and len(named) == len(states) else [*named, *mixed]

    @property
    def has_real_bags(self) -> bool:
        return self.bags == "household"
