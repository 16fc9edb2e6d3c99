# BRIDGE
from fairtune.data.table.columns.table import with_index_as_columns as with_index_as_columns
