# BRIDGE
from fairtune.data.table.columns.labels import without_ignored as without_ignored
