# BRIDGE
from fairtune.data.table.columns.sampling import joined as joined
from fairtune.data.table.columns.sampling import read_clusters as read_clusters
