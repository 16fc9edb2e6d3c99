# BRIDGE
from fairtune.data.table.encode.new_rows import NewRows as NewRows
