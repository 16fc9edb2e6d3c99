# BRIDGE
from fairtune.data.table.columns.table import with_missing as with_missing
