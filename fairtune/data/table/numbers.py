# BRIDGE
from fairtune.data.table.columns.numbers import Numbers as Numbers
from fairtune.data.table.columns.numbers import usual_mark as usual_mark
