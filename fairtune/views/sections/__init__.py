"""The report's sections, each from findings to blocks of text, tables and charts."""
