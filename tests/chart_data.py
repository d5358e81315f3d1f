"""Extracts the plotted data from a matplotlib figure."""

import numpy as np
from matplotlib.figure import Figure


def get_axis_labels(figure: Figure) -> list[str]:
    """Return the non-empty axis labels of `figure`, including those of its colour bars."""
    labels = [label for axes in figure.axes for label in (axes.get_xlabel(), axes.get_ylabel())]
    return [label for label in labels if label]


def get_plotted_values(figure: Figure) -> list[float]:
    """Return the line coordinates and colour-mapped values of `figure`, in drawing order."""
    arrays = []
    for axes in figure.axes:
        if axes.get_label() == "<colorbar>":
            continue
        arrays += [line.get_xydata() for line in axes.lines]
        arrays += [artist.get_array() for artist in (*axes.collections, *axes.images)]
    return [
        value
        for array in arrays
        if array is not None
        for value in np.asarray(array, float).ravel().tolist()
    ]
