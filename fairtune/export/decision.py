"""How an exported model of two classes turns its scores into predictions."""

from fairtune.counts import Array
from fairtune.data.dataset import TableRows
from fairtune.data.table.reader import Table
from fairtune.export.model_file import ModelFile


class Decision:
    """The model's threshold, or the decision rule that was exported with it."""

    def __init__(self, file: ModelFile, threshold: float) -> None:
        self._threshold = threshold
        self.inputs: list[str] = []
        """The protected columns that the rule reads, beside the model's own input."""

    def margins(self, score: Array, rows: TableRows, table: Table) -> Array:
        """By how much each row clears its threshold. From 0 up, it gets the second class."""
        return score - self._threshold
