"""Snapshots of the DataFrames that a scenario has in place of file names."""

import hashlib
import sys
from typing import Any

lazy import pandas as pd


class FrameSnapshot:
    """A `frame` as it was when a scenario was read. Copies of the scenario share it."""

    name = "the DataFrame"

    def __init__(self, frame: Any) -> None:
        # With copy-on-write, a shallow copy does not follow later edits.
        self.frame = frame.copy(deep=False)
        self._digest = ""

    def compute_digest(self) -> str:
        """Return a digest of the frame's labels, types and values."""
        if not self._digest:
            frame = self.frame.copy(deep=False)
            for index, dtype in enumerate(frame.dtypes):
                # Lists, and Arrow's nested, view and extension types, have no hash in pandas.
                is_hashable = isinstance(dtype, pd.StringDtype | pd.CategoricalDtype)
                if (dtype.kind in "OV" and not is_hashable) or "view" in str(dtype):
                    frame.isetitem(index, pd.array([*map(str, frame.iloc[:, index])], "string"))
            row_hashes = pd.util.hash_pandas_object(frame)
            schema = repr([*self.frame.index.names, *self.frame.dtypes.items()]).encode()
            self._digest = hashlib.sha256(schema + row_hashes.to_numpy().tobytes()).hexdigest()
        return self._digest

    def __repr__(self) -> str:
        return f"<a DataFrame of {len(self.frame):,} rows>"


def snapshot_frame(value: Any) -> Any:
    """Return a `FrameSnapshot` if `value` is a DataFrame, and otherwise `value`."""
    # pandas is slow to import, and no DataFrame can exist before it is imported.
    is_frame = "pandas" in sys.modules and isinstance(value, pd.DataFrame)
    return FrameSnapshot(value) if is_frame else value
