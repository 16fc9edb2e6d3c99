"""How to run a sweep, as opposed to what it is. None of this changes a result."""

from dataclasses import dataclass
from pathlib import Path

from fairtune.spec.durations import parse_duration
from fairtune.spec.places import Place
from fairtune.tracking import check_uri


@dataclass(frozen=True)
class Launch:
    results: Path
    address: str | None = None
    tracking_uri: str | None = None
    time_budget: float | None = None
    retry_failed: bool = False

    @classmethod
    def checked(
        cls,
        results: Path,
        address: str | None,
        tracking_uri: str | None,
        time_budget: str | None,
        retry_failed: bool,
    ) -> "Launch":
        check_uri(tracking_uri)
        with Place("--time-budget").blamed():
            seconds = None if time_budget is None else parse_duration(time_budget)
        return cls(results, address, tracking_uri, seconds, retry_failed)
