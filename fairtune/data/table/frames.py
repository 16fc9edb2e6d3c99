"""A program's DataFrame as a table."""

import pandas as pd


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the named levels of its index among its columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(levels) if levels else frame
