# BRIDGE
from fairtune.data.table.columns.labels import range_names as range_names
from fairtune.data.table.columns.labels import read_labels as read_labels
