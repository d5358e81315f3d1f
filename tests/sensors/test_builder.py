import pytest
from sensors_support import load_network

import linksim


@pytest.mark.parametrize(
    ("sensors", "message"),
    [
        ({}, "needs a line, a grid"),
        ({"grid": [200, 200]}, "over 10,000 cells"),
        ({"line": 5, "moves": [0.5, 0.5]}, "moves: must have an odd number"),
        ({"line": 5, "moves": [0.5, 0.5, 0.5]}, "add up to 1.5"),
        ({"line": 5, "start": 5}, "start: must be a cell from 0 to 4"),
        ({"matrix": [[0.5, 0.5], [-0.1, 1]]}, "matrix.row 2: probabilities must be from 0 to 1"),
        ({"matrix": [[0.5, 0.5]]}, "must be square"),
        ({"matrix": [[1]], "line": 2}, "has 2 cells, but the matrix has 1"),
        ({"transitions": [[0, 1, 0.5], [0, 1, 0.5]]}, "twice"),
    ],
)
def test_load_invalid_setting_error_names_key(sensors, message):
    with pytest.raises(linksim.InputError, match=message):
        load_network(sensors)
