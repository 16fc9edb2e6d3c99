# BRIDGE
from fairtune.data.table.columns.cells import NO as NO
from fairtune.data.table.columns.cells import YES as YES
from fairtune.data.table.columns.cells import Column as Column
from fairtune.data.table.columns.cells import value_keys as value_keys
from fairtune.data.table.columns.cells import with_synonyms as with_synonyms
from fairtune.findings.data import listed as listed
