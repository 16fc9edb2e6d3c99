"""The part of a model card that says which columns matter, and which are proxies."""

from fairtune.core.errors import InputError
from fairtune.core.text import counted, figure
from fairtune.explain.columns import ColumnFacts, Columns, columns_of
from fairtune.model.model_file import ModelFile
from fairtune.selection.stored_data import is_on_a_table
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot
from fairtune.views import column_words, markdown
from fairtune.views.markdown import code

_MOST_ROWS = 20


def column_paragraphs(stored: Snapshot, row: Row, model: ModelFile) -> list[str]:
    """Describe the model's columns in Markdown. A model of images has no paragraphs."""
    if not is_on_a_table(stored.manifest.studies[row["study"]]):
        return []
    predictor = model.predictor()
    try:
        columns = columns_of(stored, row, predictor)
    except InputError:
        # The error names a path, and a card is passed on.
        return ["Not measured: at export, the sweep's table was gone or had changed."]
    shown = [each for at, each in enumerate(columns.facts) if at < _MOST_ROWS or each.stands_in_for]
    left_out = len(columns.facts) - len(shown)
    return [
        column_words.importance_summary(columns, code),
        *(f"**Warning:** {each}" for each in column_words.proxy_warnings(columns, code)),
        *column_words.proxy_remarks(columns, code),
        markdown.table(
            ["column", "importance", *(f"AUC for {code(each)}" for each in columns.attributes)],
            [_cells(each, columns) for each in shown],
        ),
        *([f"The table leaves out {counted(left_out, 'lesser column')}."] if left_out else []),
        f"{column_words.IMPORTANCE} {column_words.PROXIES}",
    ]


def _cells(column: ColumnFacts, columns: Columns) -> list[str]:
    cells = [code(column.header), figure(column.importance)]
    for attribute, proxy in column.proxies.items():
        if proxy and proxy.is_strong:
            has_many = len(columns.attributes[attribute]) > 2
            cells.append(f"**{figure(proxy.auc)}**" + (f" {code(proxy.group)}" if has_many else ""))
        else:
            cells.append(figure(proxy.auc if proxy else None))
    return cells
