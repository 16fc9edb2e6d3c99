"""Users' own tables, read as people save them."""
