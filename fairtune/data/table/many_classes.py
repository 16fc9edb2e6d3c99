# BRIDGE
from fairtune.data.table.columns.labels import has_many_classes as has_many_classes
from fairtune.data.table.columns.labels import read_many_classes as read_many_classes
