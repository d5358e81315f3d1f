"""A class's sizes by dimension, and the `ColumnSource` objects that draw them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import convert_value, structure
from linksim.errors import InputError, add_error_context, format_names
from linksim.network.batch import DIMENSION_UNITS, Columns
from linksim.network.config import is_by_dimension
from linksim.numerics.decimals import to_integer_units
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.utils.names import get_name_index
from linksim.workload.distribution_config import DistributionSetting, read_distribution
from linksim.workload.distributions import FIXED, Distribution, Empirical, create_scaled_sampler
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.parametric_builder import list_exact_sizes

_ZERO = Distribution(FIXED, 0.0)


@attrs.frozen(kw_only=True)
class _JointSettings:
    """An empirical distribution whose `values` are tables by dimension."""

    law: str
    values: list[dict[str, float]]
    weights: list[float] | None = None


@attrs.frozen(eq=False)
class ClassSizes:
    """The sizes of one class: a row of `vectors`, plus independent variates.

    Attributes
    ----------
    vectors, row_distribution
        Sizes by row and dimension, and the distribution of the row's index.
    distributions
        The distribution of the variate of each dimension.
    """

    vectors: Floats
    row_distribution: Distribution
    distributions: list[Distribution]

    @property
    def means(self) -> Floats:
        """The mean size in each dimension."""
        family = self.row_distribution.family
        weights = family.weights if isinstance(family, Empirical) else None
        means = [distribution.mean for distribution in self.distributions]
        return np.asarray(np.average(self.vectors, axis=0, weights=weights) + means)

    @property
    def min_vectors(self) -> Floats:
        """`vectors`, with the smallest variate in each dimension."""
        minima = [item.invert_survival(np.ones(1))[0] for item in self.distributions]
        return np.asarray(self.vectors + minima)

    @property
    def is_fixed(self) -> bool:
        """Whether all requests have the same sizes."""
        return len(self.vectors) == 1 and all(item.is_fixed for item in self.distributions)

    def list_exact_sizes(self, dimension: int) -> Floats:
        """Return the sizes in `dimension` that must add up exactly."""
        return np.append(
            self.vectors[:, dimension], list_exact_sizes(self.distributions[dimension])
        )


@attrs.frozen(eq=False)
class RandomDimensionSizes:
    """Draws each request's sizes from its class's entry of `sizes`, in units of `1 / scales`."""

    sizes: list[ClassSizes]
    scales: Floats

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the units of each batch, drawn from `streams`."""
        vectors = np.concatenate([item.vectors for item in self.sizes])
        first_rows = np.cumsum([0, *(len(item.vectors) for item in self.sizes)])
        row_distributions = [item.row_distribution for item in self.sizes]
        sample_rows = create_scaled_sampler(row_distributions, streams, "size vectors")
        samplers = [
            create_scaled_sampler(distributions, streams.branch("dimension", index), "sizes")
            for index, distributions in enumerate(
                zip(*(item.distributions for item in self.sizes), strict=True)
            )
        ]

        def read_columns(batch: RequestBatch) -> Columns:
            class_index = batch.class_index
            sizes = vectors[first_rows[class_index] + sample_rows(class_index).astype(np.intp)]
            sizes += np.column_stack([sample_sizes(class_index) for sample_sizes in samplers])
            return {DIMENSION_UNITS: to_integer_units(sizes * self.scales, 1)}

        return read_columns


@attrs.frozen
class ScalarSizes:
    """Gives the one dimension each request's `size`, whose integer units it scales by `factor`."""

    factor: float

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the units of each batch. It does not use `streams`."""
        return lambda batch: {DIMENSION_UNITS: to_integer_units(batch.size, self.factor)[:, None]}


def order_by_dimension[T](
    table: Mapping[str, T], dimension_names: Sequence[str], default: T
) -> list[T]:
    """Return the value of `table` for each of `dimension_names`, or else `default`."""
    values = [default] * len(dimension_names)
    for name, value in table.items():
        values[get_name_index("dimension", name, dimension_names)] = value
    return values


def create_scalar_size_error(dimension_names: Sequence[str]) -> InputError:
    """Return the error for a size that does not say which of `dimension_names` it takes."""
    return InputError(
        f"must be a table by dimension, such as {{ {dimension_names[0]} = 1 }}; the nodes have"
        f" {format_names(dimension_names)}"
    )


def read_class_sizes(
    setting: DistributionSetting, dimension_names: Sequence[str], resolve_path: PathResolver
) -> ClassSizes:
    """Return the sizes in `dimension_names` of a class's `size`, `setting`.

    `resolve_path` finds the files of empirical distributions.
    """
    if isinstance(setting, dict) and _has_tables(setting.get("values")) and "law" in setting:
        return _read_joint_sizes(setting, dimension_names, resolve_path)
    if isinstance(setting, dict) and is_by_dimension(setting):
        distributions = {}
        for name, value in setting.items():
            with add_error_context(name):
                value = convert_value(value, DistributionSetting)
                if isinstance(value, float) and value < 0:
                    raise InputError(f"must be at least 0, got {value:g}")
                distributions[name] = read_distribution(value, resolve_path)
    elif len(dimension_names) == 1:
        distributions = {dimension_names[0]: read_distribution(setting, resolve_path)}
    else:
        raise create_scalar_size_error(dimension_names)
    vectors = np.zeros((1, len(dimension_names)))
    return ClassSizes(vectors, _ZERO, order_by_dimension(distributions, dimension_names, _ZERO))


def _has_tables(values: Any) -> bool:
    return isinstance(values, list) and any(isinstance(value, Mapping) for value in values)


def _read_joint_sizes(
    table: dict[str, Any], dimension_names: Sequence[str], resolve_path: PathResolver
) -> ClassSizes:
    """Return the sizes of the empirical distribution in `table`, as `read_class_sizes`."""
    settings = structure(table, _JointSettings)
    with add_error_context("values"):
        if len(dimension_names) == 1:
            raise InputError("must be numbers, because the nodes have one dimension")
        vectors = np.array(
            [order_by_dimension(row, dimension_names, 0.0) for row in settings.values]
        )
        if vectors.min() < 0:
            raise InputError(f"must be at least 0, got {vectors.min():g}")
    rows = read_distribution(table | {"values": list(range(len(vectors)))}, resolve_path).family
    # The distribution omits the rows of weight 0.
    assert isinstance(rows, Empirical)
    vectors = vectors[rows.values.astype(int)]
    rows = Empirical(np.arange(len(vectors), dtype=float), rows.weights)
    return ClassSizes(vectors, Distribution(rows), [_ZERO] * len(dimension_names))
