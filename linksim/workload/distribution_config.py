"""Reads a distribution from a scenario, such as `{ law = "lognormal", mean = 30, cv = 1.2 }`."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
lazy from scipy import optimize

from linksim.api.model import PathResolver
from linksim.config.schema import at_least, between, convert_value, structure
from linksim.config.units import parse_duration, read_positive_duration
from linksim.errors import InputError, add_error_context, format_names, format_unknown_name
from linksim.io.config import TableSettings
from linksim.utils.arrays import Floats
from linksim.workload import distributions
from linksim.workload.distributions import Distribution, DistributionFamily
lazy from linksim.io.reader import read_amounts, read_table
lazy from linksim.io.table import Table
lazy from linksim.workload.truncation import truncate_distribution

DistributionSetting = float | str | dict[str, Any]
"""A constant, the name of a distribution, or a table with `law` and the parameters."""

NO_TIMEOUT = "inf"
"""The value of `timeout` or `mean_timeout` for an unlimited wait."""

_PARAMETER_KEYS = {
    "deterministic": ("mean",),
    "exponential": ("mean",),
    "lognormal": ("mean", "cv", "sigma"),
    "gamma": ("mean", "cv", "shape"),
    "weibull": ("mean", "cv", "shape"),
    "pareto": ("mean", "cv", "shape"),
    "uniform": ("low", "high"),
    "geometric": ("mean",),
    "empirical": ("values", "weights", "column"),
}
# A distribution with a smaller coefficient of variation is treated as a constant.
_MIN_CV = 1e-4


@attrs.frozen(kw_only=True)
class _Parameters:
    mean: float | None = attrs.field(default=None, validator=at_least(0))
    cv: float | None = attrs.field(default=None, validator=between(0, 100))
    sigma: float | None = attrs.field(default=None, validator=between(0, 4))
    shape: float | None = attrs.field(default=None, validator=between(0.05, 1_000_000))
    low: float | None = attrs.field(default=None, validator=at_least(0))
    high: float | None = attrs.field(default=None, validator=at_least(0))
    values: list[float] | None = None
    weights: list[float] | None = None
    column: str | None = None


def read_distribution(
    setting: DistributionSetting, resolve_path: PathResolver, mean: float | None = None
) -> Distribution:
    """Return the distribution that `setting` describes. `resolve_path` locates its file, if any.

    `mean` is the mean that another key sets, in which case `setting` must not have one.
    """
    name, table = _split_setting(setting)
    with add_error_context("truncate"):
        limit = convert_value(table.pop("truncate", None), float | None)
    distribution = _read_untruncated(name, table, resolve_path, mean)
    return distribution if limit is None else truncate_distribution(distribution, limit)


def read_time_distribution(
    setting: DistributionSetting,
    resolve_path: PathResolver,
    time_unit: str | None,
    mean: float | None = None,
) -> Distribution:
    """Return `read_distribution` of `setting`, which may also be a duration such as "15 min".

    That is converted to `time_unit`. `resolve_path` and `mean` are as for `read_distribution`.
    """
    if isinstance(setting, str) and any(map(str.isdigit, setting)):
        setting = parse_duration(setting, time_unit)
    return read_distribution(setting, resolve_path, mean)


def read_timeout(
    timeout: DistributionSetting | None,
    mean_timeout: float | str | None,
    resolve_path: PathResolver,
    time_unit: str | None,
) -> Distribution | None:
    """Return the distribution of the keys `timeout` and `mean_timeout`, or None if it is unlimited.

    `mean_timeout` is the mean of `timeout`, which is exponential by default. Durations are
    converted to `time_unit`, and `resolve_path` locates a file, if any.
    """
    values = [str(value).lower() for value in (timeout, mean_timeout) if value is not None]
    if values in ([], [NO_TIMEOUT]):
        return None
    if NO_TIMEOUT in values:
        message = f'cannot be combined with mean_timeout if either is "{NO_TIMEOUT}"'
        raise InputError(message, key="timeout")
    mean = None
    if mean_timeout is not None:
        with add_error_context("mean_timeout"):
            mean = read_positive_duration(mean_timeout, time_unit)
    with add_error_context("timeout"):
        setting = "exponential" if timeout is None else timeout
        return read_time_distribution(setting, resolve_path, time_unit, mean)


def _read_untruncated(
    name: str, table: dict[str, Any], resolve_path: PathResolver, mean: float | None
) -> Distribution:
    """Return the distribution `name` with the parameters in `table`, as `read_distribution`."""
    file_keys = {}
    if name == "empirical" and "file" in table:
        file_keys = {key: table.pop(key) for key in list(table) if key not in _PARAMETER_KEYS[name]}
    for key in table:
        if key not in _PARAMETER_KEYS[name]:
            valid_keys = format_names((*_PARAMETER_KEYS[name], "truncate"))
            raise InputError(f"the {name} distribution takes {valid_keys}", key=key)
    parameters = structure(table, _Parameters)
    if mean is not None and (parameters.mean is not None or "mean" not in _PARAMETER_KEYS[name]):
        raise InputError("sets a mean, and so does another key; remove one of them")

    if name == "empirical":
        return Distribution(_read_empirical(parameters, file_keys, resolve_path))
    if name == "uniform":
        if parameters.low is None or parameters.high is None or parameters.low > parameters.high:
            raise InputError("the uniform distribution needs low and high, with low <= high")
        return Distribution(distributions.Uniform(parameters.low, parameters.high))
    if mean is None:
        mean = parameters.mean
    if mean is None:
        raise InputError("is missing", key="mean")
    if name == "geometric":
        if mean < 1:
            raise InputError(f"must be at least 1, got {mean:g}", key="mean")
        return Distribution(distributions.Geometric(mean) if mean > 1 else distributions.FIXED)
    return Distribution.with_mean(_create_family(name, parameters), mean)


def _split_setting(setting: DistributionSetting) -> tuple[str, dict[str, Any]]:
    """Return the name of the distribution in `setting`, and a copy of its other keys."""
    if not isinstance(setting, str | dict):
        return "deterministic", {"mean": setting}
    table = {"law": setting} if isinstance(setting, str) else dict(setting)
    if "law" not in table:
        raise InputError(f"is missing; the choices are: {format_names(_PARAMETER_KEYS)}", key="law")
    name = str(table.pop("law")).lower()
    if name not in _PARAMETER_KEYS:
        raise InputError(format_unknown_name("law", name, _PARAMETER_KEYS))
    return name, table


def _create_family(name: str, parameters: _Parameters) -> DistributionFamily:
    """Return the family `name` with the shape that `parameters` set, directly or through `cv`."""
    if name == "deterministic":
        return distributions.FIXED
    if name == "exponential":
        return distributions.EXPONENTIAL
    shape = parameters.sigma if name == "lognormal" else parameters.shape
    if (parameters.cv is None) == (shape is None):
        raise InputError(f"the {name} distribution needs either cv or {_PARAMETER_KEYS[name][-1]}")
    if shape is None:
        assert parameters.cv is not None
        if parameters.cv < _MIN_CV:
            return distributions.FIXED
        shape = _SHAPE_FROM_CV[name](parameters.cv)
    if name == "pareto" and shape <= 1:
        raise InputError(f"must be above 1 for a finite mean, got {shape:g}", key="shape")
    if name in ("gamma", "weibull") and abs(shape - 1) < 1e-9:
        return distributions.EXPONENTIAL
    return _FAMILY_TYPES[name](shape)


def _solve_weibull_shape(cv: float) -> float:
    """Return the shape of the Weibull distribution whose coefficient of variation is `cv`."""

    def compute_residual(exponent: float) -> float:
        return math.lgamma(1 + 2 * exponent) - 2 * math.lgamma(1 + exponent) - math.log1p(cv**2)

    return 1 / float(optimize.brentq(compute_residual, 1e-6, 20))


_SHAPE_FROM_CV: dict[str, Callable[[float], float]] = {
    "lognormal": lambda cv: math.sqrt(math.log1p(cv**2)),
    "gamma": lambda cv: cv**-2,
    "weibull": _solve_weibull_shape,
    "pareto": lambda cv: 1 + math.sqrt(1 + cv**-2),
}
_FAMILY_TYPES: dict[str, Callable[[float], DistributionFamily]] = {
    "lognormal": distributions.Lognormal,
    "gamma": distributions.Gamma,
    "weibull": distributions.Weibull,
    "pareto": distributions.Pareto,
}


def _read_empirical(
    parameters: _Parameters, file_keys: dict[str, Any], resolve_path: PathResolver
) -> DistributionFamily:
    """Return the distribution of the values in `parameters`, or in the file of `file_keys`."""
    has_file = bool(file_keys)
    if (parameters.values is not None) == has_file or (parameters.column is not None) != has_file:
        raise InputError("the empirical distribution needs either values, or file and column")
    if parameters.column:
        values = _read_column(file_keys, parameters.column, resolve_path)
    else:
        values = np.array(parameters.values or [])
    weights = np.ones(len(values)) if parameters.weights is None else np.array(parameters.weights)
    for key, numbers in (("values", values), ("weights", weights)):
        if not len(numbers) or numbers.min() < 0:
            raise InputError("must be one or more non-negative numbers", key=key)
    if len(weights) != len(values) or not weights.any():
        message = f"must be {len(values)} numbers, one for each value, and not all 0"
        raise InputError(message, key="weights")
    is_possible = weights > 0
    support, indices = np.unique(values[is_possible], return_inverse=True)
    merged_weights = np.bincount(indices, weights[is_possible]).astype(float)
    return distributions.Empirical(support, merged_weights)


def _read_column(file_keys: dict[str, Any], header: str, resolve_path: PathResolver) -> Floats:
    """Return the numbers in column `header` of the file that `file_keys` describe."""
    settings = structure(file_keys, TableSettings)

    def read_values(table: Table) -> Floats:
        has_value = table.cells["column"].notna().to_numpy()
        if has_value.any():
            table = table.select_rows(has_value)
        return read_amounts(table, "column", settings)

    source = settings.resolve_source(resolve_path)
    values, _ = read_table(source, settings, {"column": header}, read_values, has_row_labels=True)
    return values
