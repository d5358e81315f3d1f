"""Helpers for tests in which any input must give valid results or a short InputError."""

import json

import linksim

MAX_MESSAGE_LENGTH = 500
SHORT_RUN = {"requests": 30, "replications": 1, "engine": "python", "resamples": 0}


def capture_outcome(function, *arguments, **keywords):
    """Return `(result, None)`, or `(None, error)` for an InputError, which must be short."""
    try:
        return function(*arguments, **keywords), None
    except linksim.InputError as error:
        input_error = error
    assert "\n" not in str(input_error)
    assert len(str(input_error)) < MAX_MESSAGE_LENGTH
    return None, input_error


def get_metric_names(results):
    """Return the set of metric names in `results`."""
    return {record["metric"] for record in results.records()}


def serialize_records(results):
    """Return the records of `results` as text, in which NaN equals NaN."""
    return json.dumps(results.records())


def damage_content(content, offset, replacement):
    """Return `content` with `replacement` written at `offset`; if that is empty, truncated."""
    if not replacement:
        return content[:offset]
    return content[:offset] + replacement + content[offset + len(replacement) :]
