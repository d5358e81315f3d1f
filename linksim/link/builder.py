"""Builds a link and its workload from the `[link]` table."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.link.baseline import find_ongoing_calls
from linksim.link.config import LinkSettings, reject_network_keys
from linksim.link.system import Link
from linksim.numerics.decimals import to_integer_units
from linksim.utils.arrays import Floats
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.parametric_builder import build_parametric_workload
from linksim.workload.requests.size_units import compute_size_scale, to_mean_size_units
lazy from linksim.workload.requests.trace_builder import build_trace_workload


def build_link(
    table: Mapping[str, Any], resolve_path: PathResolver
) -> tuple[Link, RequestWorkload]:
    """Return the link and the workload of a `[link]` `table`, finding files with `resolve_path`."""
    reject_network_keys(table)
    settings = structure(table, LinkSettings)
    create_link = functools.partial(_create_link, settings.capacity)
    workload: RequestWorkload
    if settings.trace is None:
        link, workload = build_parametric_workload(settings, resolve_path, create_link)
    else:
        link, workload = build_trace_workload(
            settings, resolve_path, create_link, find_ongoing_calls
        )
    return attrs.evolve(link, sample_requests=workload.sample_requests), workload


def build_training_link(link: Link, workload: RequestWorkload) -> tuple[Link, RequestWorkload]:
    """Return `link` and `workload` without anything that comes from a trace's scored rows."""
    training_workload = workload.get_training_workload()
    # The windows of the metrics can reveal the length of the complete trace.
    link = attrs.evolve(link, cycle=None, sample_requests=training_workload.sample_requests)
    return link, training_workload


def _create_link(capacity: float, exact_sizes: Floats, **fields: Any) -> Link:
    """Return a link with `capacity` and `fields`, in units that make `exact_sizes` integers."""
    scale = compute_size_scale(exact_sizes, np.array([capacity]), capacity)
    return Link(
        capacity=capacity,
        capacity_units=float(to_integer_units(np.array(capacity), scale)),
        scale=scale,
        size_units=to_mean_size_units(fields["sizes"], fields["sizes_vary"], scale),
        **fields,
    )
