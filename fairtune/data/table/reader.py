# BRIDGE
from fairtune.data.table.columns.table import Table as Table
from fairtune.data.table.read.reader import read_table as read_table
