# BRIDGE
from fairtune.data.table.columns.numbers import DecimalMarks as DecimalMarks
from fairtune.data.table.columns.numbers import Selection as Selection
