"""The limits that an audit judges, and the metrics that they name."""

from collections.abc import Sequence
from pathlib import Path

from fairtune.core.errors import unknown
from fairtune.core.plugins.code import names_code, read_code
from fairtune.metrics import Catalog
from fairtune.metrics.catalog import folded
from fairtune.metrics.limits import Limit, check_bound
from fairtune.metrics.user_files import load_metric
from fairtune.spec.places import Place


def read_limits(
    texts: Sequence[str], catalog: Catalog, are_certified: bool
) -> tuple[dict[str, Limit], Catalog]:
    """The limits by their text, and the catalog with the user's metrics whose files they name.

    A certified limit may name a metric that can't be had here. Any other then raises `InputError`.
    """

    def name_of(written: str) -> str:
        nonlocal catalog
        if names_code(written) and not are_certified:
            code = read_code(written.strip(), Path.cwd(), "NAME", "MY_METRIC")
            if (metric := load_metric(code)) not in catalog.metrics:
                catalog = catalog.with_files([code])
            return metric.name
        only, *others = catalog.attributes or ()
        # With one attribute, `rd_sex` is `rd`.
        plain = written if others else folded(written).removesuffix(f"_{only}")
        if found := catalog.find(written) or catalog.find(plain):
            return found.name
        if are_certified:
            return written
        raise ValueError(unknown("metric", written.strip(), catalog.names))

    with Place("--limit").blamed():
        limits = {str(text).strip(): Limit.parse(str(text), name_of) for text in texts}
        for limit in limits.values():
            metric = catalog[limit.metric]
            check_bound(metric, limit.bound)
            if metric.direction and limit.operator != metric.operator and not metric.opposite_test:
                better = "higher" if metric.direction == "max" else "lower"
                raise ValueError(
                    f"{limit} asks for a bad figure, since a {better} {limit.metric} is better; "
                    f"write {limit.metric}{metric.operator}{limit.bound:g}"
                )
    return limits, catalog
