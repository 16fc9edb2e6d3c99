# BRIDGE
from collections.abc import Collection

from fairtune.data.dataset import Dataset
from fairtune.data.table.checks.leaks import find_leaks
from fairtune.findings.data import as_notices


def giveaways(data: Dataset, wanted: Collection[str] = ()) -> tuple[str, ...]:
    return as_notices(find_leaks(data, wanted))
