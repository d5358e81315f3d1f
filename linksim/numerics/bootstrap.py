"""The weights of a block bootstrap."""

import numpy as np

from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats


def draw_bootstrap_weights(
    durations: Floats, resample_count: int, streams: RandomStreams
) -> Floats:
    """Return the weight of each block, with a row for each of `resample_count` resamples.

    Blocks are drawn with replacement from `streams`, and each row is scaled so that the weighted
    sum of the blocks' `durations` is that of the original trace.
    """
    block_count = len(durations)
    probabilities = [1 / block_count] * block_count
    counts = streams.generator("bootstrap").multinomial(block_count, probabilities, resample_count)
    return np.asarray(counts * (durations.sum() / (counts @ durations))[:, None])
