# BRIDGE
from fairtune.data.table.read.header import GivenNames as GivenNames
