"""From a file to a DataFrame: its format, its header and its rows."""
