# BRIDGE
from fairtune.data.table.columns.groups import MAX_COMBINATIONS as MAX_COMBINATIONS
from fairtune.data.table.columns.groups import MAX_GROUPS as MAX_GROUPS
from fairtune.data.table.columns.groups import NO_GROUP as NO_GROUP
from fairtune.data.table.columns.groups import attribute_name as attribute_name
from fairtune.data.table.columns.groups import read_groups as read_groups
