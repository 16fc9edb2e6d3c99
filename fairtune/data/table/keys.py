# BRIDGE
from fairtune.data.table.checks.keys import repeated_keys as repeated_keys
