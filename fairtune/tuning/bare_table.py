"""From a bare table to its sweep: the table is read once, and its size settles the defaults."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from fairtune.core.errors import InputError, how_to_set
from fairtune.core.files import write_durably
from fairtune.data.table.settings import TableSettings
from fairtune.spec.bare_table import BareTable, fitted_keys, sweep_of, with_options
from fairtune.spec.layers import Layer
from fairtune.spec.model import SweepSpec
from fairtune.spec.saved_file import SavedFile
from fairtune.tuning.datasets import Datasets
from fairtune.views.console import notice, say


@dataclass(frozen=True)
class TableSweep:
    """The sweep of a bare table, and the file that stands for it."""

    spec: SweepSpec
    file: SavedFile

    @classmethod
    def of(
        cls,
        table: BareTable,
        name: str,
        options: Sequence[Layer],
        studies: Sequence[str],
        datasets: Datasets,
    ) -> "TableSweep":
        """Read the table into `datasets`, and settle its sweep. Nothing is written."""
        document = table.document(options)
        # With the options as layers of their own, a fault in one is blamed on that option.
        draft = sweep_of(document, table.path, name, options, studies)
        study, *_ = draft.studies.values()
        _, data = next(datasets.typical_runs([study]))
        rows, classes = sum(len(each.y) for each in data.splits.values()), data.vocabulary.classes
        document = with_options(document | fitted_keys(study, rows, len(classes)), options)
        notices = list(draft.notices)
        if len(classes) > 2 and not document["adjust"]:
            notices.append(
                f"decision rules need two classes, so with {len(classes)} a limit is met only "
                "where a run meets it by itself; --positive and --negative can merge classes"
            )
        spec = sweep_of(document, table.path, name).model_copy(update={"notices": tuple(notices)})
        return cls(spec, SavedFile.of(document, name))

    def save(self) -> None:
        """Write the sweep file. The sweep goes on without it if the folder is read-only."""
        try:
            if self.file.text is not None:
                write_durably(self.file.path, self.file.text.encode())
        except OSError as error:
            notice(f"the sweep file {self.file.path} can't be written: {error.strerror}")
        else:
            say(f"Sweep file: {self.file.path}")


@contextmanager
def advising_options() -> Iterator[None]:
    """Reword errors that name a sweep file's keys, for a user who has written no such file."""
    try:
        yield
    except InputError as error:
        if (message := str(error)).startswith("--set"):
            raise
        message = re.sub(r" data\.(label|sensitive|positive|negative)\b", r" --\1", message)
        message = message.replace(" data.path: ", " ")
        raise InputError(message + how_to_set(message, TableSettings.annotations())) from None
