"""A study as tables of text, which the terminal, the report and a notebook all show."""

import itertools
import math
from typing import NamedTuple

from linksim.analysis.comparison import Comparison
from linksim.analysis.records import StudyData
from linksim.api.metrics import TOTAL, Bound, Metric
from linksim.config.sweep import describe_point
from linksim.errors import format_names
from linksim.utils.arrays import Floats

_OPTIMUM_LABEL = "(optimum)"
_BOUND_LABEL = "(ceiling)"
# A narrower interval, relative to its value, is not shown.
_EXACT_TOLERANCE = 1e-6
_SIMULATED_TOLERANCE = 1e-7
# An interval is shown by its ends if its shorter side is below this fraction of its longer side.
_MIN_SYMMETRY = 0.8
# The numbers of decimal places that are shown in fixed-point notation.
_FIXED_POINT_DECIMALS = range(-8, 7)
# A matrix with more rows omits those that are all 0.
_MAX_DENSE_MATRIX_ROWS = 8


class Table(NamedTuple):
    """The column names in `header`, the cells in `rows`, and an optional `caption`."""

    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def create_tables(study: StudyData, detail: bool) -> list[Table]:
    """Return the main tables of `study`, followed by those of every metric if `detail`."""
    tables = create_main_tables(study)
    if detail:
        tables += create_detail_tables(study)
    return tables


def create_main_tables(study: StudyData) -> list[Table]:
    """Return the headline metrics of `study` or, for a sweep, the objective at each point."""
    if study.is_sweep:
        # Without an objective, no metric matters more than another.
        metrics = study.objective_names or dict.fromkeys(
            name
            for item in study.comparisons
            if item.has_values
            for name in item.metadata.main_names
        )
        return [_create_sweep_table(study, metric) for metric in metrics]
    return _create_point_tables(study.comparisons[0])


def create_detail_tables(study: StudyData) -> list[Table]:
    """Return the tables of every metric and group at each point of `study`."""
    tables = []
    for comparison in study.comparisons:
        if study.is_sweep:
            tables += _add_point_caption(_create_point_tables(comparison), comparison)
        tables += _create_group_tables(comparison)
    return tables


def create_report_tables(study: StudyData) -> list[Table]:
    """Return the headline metrics at each point of `study`, and all metrics at its middle point."""
    tables = []
    for metric in study.metrics:
        if study.is_sweep and metric.headline:
            tables.append(_create_sweep_table(study, metric.name))
            if len(study.engines) > 1:
                tables.append(_create_sweep_table(study, metric.name, diff=True))
    comparison = study.detailed_comparison
    return tables + _add_point_caption(_create_group_tables(comparison), comparison)


def create_footnotes(study: StudyData, tables: list[Table]) -> list[str]:
    """Return sentences that explain the notation of `tables`, and how `study` was computed."""
    first = study.comparisons[0]
    footnotes = []
    text = "".join(cell for table in tables for row in table.rows for cell in row)
    notations = [notation for notation in ("±", "[ ]") if notation[-1] in text]
    if notations:
        meaning = "a proven bound" if first.is_exact else "a 95% interval"
        footnotes.append(f"{' or '.join(notations)} marks {meaning}.")
    bound_kinds = dict.fromkeys(
        bound.kind for comparison in study.comparisons for bound in comparison.metadata.bounds
    )
    if bound_kinds:
        footnotes.append(f"Ceiling: {' or '.join(bound_kinds)}.")
    if first.metadata.learners:
        training_count = first.metadata.training_count
        learners = format_names(first.metadata.learners)
        if training_count > 1 and not first.is_exact:
            footnotes.append(f"Intervals cover {training_count} trainings of {learners}.")
        else:
            footnotes.append(f"Values are for one training of {learners}.")
    if not first.is_exact:
        footnotes.append(describe_engines(study))
    return footnotes


def describe_engines(study: StudyData) -> str:
    """Return a sentence that names the engine of each controller in `study`."""
    names_by_engine: dict[str, list[str]] = {}
    for name, engine in study.engines.items():
        names_by_engine.setdefault(engine, []).append(name)
    if len(names_by_engine) == 1:
        [engine] = names_by_engine
        return f"Engine: {engine}."
    clauses = [f"{engine} for {', '.join(names)}" for engine, names in names_by_engine.items()]
    return f"Engines: {'; '.join(clauses)}."


def format_estimate(estimate: Floats, exact: bool = False, signed: bool = False) -> str:
    """Return a value and its interval, with as many digits as the interval supports.

    Parameters
    ----------
    estimate
        The value, and the low and high ends of its interval.
    exact
        Whether the interval is a solver's error bound.
    signed
        Whether a positive value gets a plus sign.
    """
    value, low, high = estimate.tolist()
    if not math.isfinite(value):
        return "unbounded" if math.isinf(value) else "-"
    sign = "+" if signed and value else ""
    margin = max(high - value, value - low) if math.isfinite(low) else 0.0
    if exact and abs(value) <= margin < _EXACT_TOLERANCE:
        return "0"  # The value is 0 within the solver's tolerance.
    tolerance = _EXACT_TOLERANCE if exact else _SIMULATED_TOLERANCE
    if margin <= tolerance * abs(value):
        spec = ",.0f" if 1e6 <= abs(value) < 1e12 else ",.6g"
        return f"{value:{sign}{spec}}"
    decimal_count = 1 - math.floor(math.log10(margin))  # The margin has two significant digits.
    is_fixed_point = decimal_count in _FIXED_POINT_DECIMALS
    spec = f",.{max(decimal_count, 0)}f"
    if min(high - value, value - low) < _MIN_SYMMETRY * margin:
        if margin > abs(value) / 4 and decimal_count > 1:
            spec = ".2g"
        elif not is_fixed_point:
            spec = ".9g"
        return f"{value:{sign}{spec}} [{low:{spec}}, {high:{spec}}]"
    if is_fixed_point:
        return f"{value:{sign}{spec}} ± {margin:{spec}}"
    return f"{value:{sign}.4g} ± {margin:.2g}"


def _add_point_caption(tables: list[Table], comparison: Comparison) -> list[Table]:
    """Return `tables` with the point of `comparison`, if it has one, as the first caption."""
    point = comparison.metadata.point
    if not point:
        return tables
    return [tables[0]._replace(caption=f"At {describe_point(point)}"), *tables[1:]]


def _create_sweep_table(study: StudyData, metric: str, diff: bool = False) -> Table:
    """Return `metric` by point and controller, minus the first controller's value if `diff`."""
    names = list(study.engines)
    caption = metric
    bound_labels = []
    if diff:
        caption = f"{metric} minus that of {names.pop(0)}"
    else:
        bound_labels = [
            label
            for label in (_OPTIMUM_LABEL, _BOUND_LABEL)
            if any(metric in _index_bounds(item).get(label, {}) for item in study.comparisons)
        ]
    has_best_column = not diff and len(names) > 1 and metric in study.objective_names
    header = [*study.swept_paths, *names, *bound_labels]
    if has_best_column:
        header.append("best")
    rows = []
    for comparison in study.comparisons:
        row = [str(value) for value in comparison.metadata.point.values()]
        row += [_format_cell(comparison, name, metric, diff=diff) for name in names]
        row += [
            _format_bound(comparison, label, metric, digit_count=5) or "-" for label in bound_labels
        ]
        if has_best_column:
            is_objective = comparison.metadata.objective.metric == metric
            row.append(format_names(comparison.best) if is_objective else "-")
        rows.append(row)
    return Table(header, rows, caption)


def _create_point_tables(comparison: Comparison) -> list[Table]:
    """Return the headline metrics, their differences, and the tables that metrics request."""
    metrics = comparison.metadata.metrics
    names = comparison.names
    headline_metrics = [metric.name for metric in metrics if metric.headline]
    objective = comparison.metadata.objective.metric
    if not headline_metrics:
        headline_metrics = comparison.metadata.main_names
    elif objective and all(metric.name != objective for metric in metrics):
        headline_metrics.append(objective)  # It is one group of a metric.
    tables = [_create_headline_table(comparison, headline_metrics)]
    if len(names) > 1:
        rows = [
            [name, *(_format_cell(comparison, name, m, diff=True) for m in headline_metrics)]
            for name in names[1:]
        ]
        tables.append(Table([f"minus {names[0]}", *headline_metrics], rows))
    for metric in metrics:
        if metric.layout.caption and _has_group_values(comparison, metric):
            tables.append(_create_captioned_table(comparison, metric))
    for metric in metrics:
        if metric.layout.rows:
            tables += [_create_matrix_table(comparison, metric, name) for name in names]
    tables += [_create_target_table(comparison, metric) for metric in metrics if metric.targets]
    return tables


def _create_headline_table(comparison: Comparison, metrics: list[str]) -> Table:
    """Return `metrics` by controller, with a row for each kind of bound and the gaps to it."""
    names = comparison.names
    bounds = _index_bounds(comparison)
    columns = [["controller", *names, *bounds]]
    for metric in metrics:
        cells = [_format_cell(comparison, name, metric) for name in names]
        bound_cells = [_format_bound(comparison, label, metric, digit_count=6) for label in bounds]
        columns.append([metric, *cells, *bound_cells])
        bound = bounds.get(_BOUND_LABEL, {}).get(metric)
        if bound:
            columns.append(["gap", *(_format_gap(comparison, name, bound) for name in names)])
    header, *rows = map(list, itertools.zip_longest(*columns, fillvalue=""))
    return Table(header, rows)


def _create_group_tables(comparison: Comparison) -> list[Table]:
    """Return a table for each metric, by group and controller."""
    names = comparison.names
    tables = []
    for metric in comparison.metadata.metrics:
        rows = [
            [group, *(_format_cell(comparison, name, metric.name, group) for name in names)]
            for group in metric.groups
        ]
        tables.append(Table([metric.name, *names], rows))
    return tables


def _create_lowest_window_table(comparison: Comparison, metric: Metric) -> Table:
    """Return the lowest window of `metric` by controller, in total and for each class."""
    rows = []
    for name in comparison.names:
        for groups in itertools.batched(metric.groups, metric.window_count, strict=True):
            means = {
                group: comparison.get_estimate(name, metric.name, group)[0] for group in groups
            }
            if measured_groups := [group for group in groups if math.isfinite(means[group])]:
                group = min(measured_groups, key=means.__getitem__)
                rows.append([name, group, _format_cell(comparison, name, metric.name, group)])
    return Table(["controller", "window", metric.name], rows, metric.layout.caption)


def _create_captioned_table(comparison: Comparison, metric: Metric) -> Table:
    if metric.window_count:
        return _create_lowest_window_table(comparison, metric)
    rows = [
        [name, *(_format_cell(comparison, name, metric.name, group) for group in metric.groups)]
        for name in comparison.names
    ]
    return Table(["controller", *metric.groups], rows, metric.layout.caption)


def _create_matrix_table(comparison: Comparison, metric: Metric, name: str) -> Table:
    layout = metric.layout
    cells = (_format_cell(comparison, name, metric.name, group) for group in metric.groups[1:])
    rows = [[label, *itertools.islice(cells, len(layout.columns))] for label in layout.rows]
    if len(rows) > _MAX_DENSE_MATRIX_ROWS:
        rows = [row for row in rows if not set(row[1:]) <= {"0", "-"}] or rows[:1]
    return Table([f"{metric.name} of {name}", *layout.columns], rows)


def _create_target_table(comparison: Comparison, metric: Metric) -> Table:
    rows = []
    for group, target in zip(metric.groups[1:], metric.targets, strict=True):
        row = [group, f"{target:g}"]
        for name in comparison.names:
            status = comparison.get_target_status(name, metric, group)
            row.append(f"{_format_cell(comparison, name, metric.name, group)}, {status}")
        rows.append(row)
    return Table([metric.name, "target", *comparison.names], rows)


def _has_group_values(comparison: Comparison, metric: Metric) -> bool:
    return any(
        math.isfinite(comparison.get_estimate(name, metric.name, group)[0])
        for name in comparison.names
        for group in metric.groups
        if group != TOTAL
    )


def _index_bounds(comparison: Comparison) -> dict[str, dict[str, Bound]]:
    """Return the optima and bounds of `comparison` by label and metric, without empty labels."""
    metadata = comparison.metadata
    return {
        label: {bound.metric: bound for bound in bounds}
        for label, bounds in ((_OPTIMUM_LABEL, metadata.optima), (_BOUND_LABEL, metadata.bounds))
        if bounds
    }


def _format_bound(comparison: Comparison, label: str, metric: str, digit_count: int) -> str:
    bound = _index_bounds(comparison).get(label, {}).get(metric)
    return f"{bound.value:,.{digit_count}g}" if bound else ""


def _format_gap(comparison: Comparison, name: str, bound: Bound) -> str:
    fraction = comparison.get_gap(name, bound)[0] / (abs(bound.value) or math.nan)
    if not math.isfinite(fraction):
        return "-"
    return f"{fraction:z.2%}" if comparison.is_exact else f"{fraction:z.1%}"


def _format_cell(
    comparison: Comparison, name: str, metric: str, group: str = TOTAL, diff: bool = False
) -> str:
    estimate = comparison.get_estimate(name, metric, group, diff)
    return format_estimate(estimate, comparison.is_exact, signed=diff)
