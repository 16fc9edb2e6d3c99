# BRIDGE
from fairtune.data.table.encode.new_rows import Written as Written
