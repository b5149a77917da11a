"""A table's column as plain numbers."""

import numpy as np
import pandas as pd

from leakcheck.model.readings import Floats


def column(frame: pd.DataFrame, name: str) -> Floats:
    return frame[name].to_numpy(dtype=np.float64)
