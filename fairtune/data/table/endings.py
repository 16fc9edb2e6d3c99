# BRIDGE
from fairtune.data.table.names import IN_WORDS as IN_WORDS
from fairtune.data.table.names import table_stem as table_stem
