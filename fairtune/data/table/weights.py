# BRIDGE
from fairtune.data.table.columns.sampling import read_weights as read_weights
