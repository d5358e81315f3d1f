"""`fit` notes a mismatch between its model and the log."""

import numpy as np
import pandas as pd
import pytest

import linksim

MISMATCH = "does not match the log"
ROW_COUNT = 4000
LOG_KEYS = {"arrival": "start", "holding": "duration", "time_unit": "min"}


def get_mismatch_notes(fit):
    """Return the notes of `fit` on a mismatch."""
    return [note for note in fit.notes if MISMATCH in note]


def create_log(is_booked):
    """Return Poisson arrivals. If `is_booked`, each ends just before the second one after it."""
    rng = np.random.default_rng(0)
    start = rng.exponential(10, ROW_COUNT + 2).cumsum()
    duration = 0.99 * (start[2:] - start[:-2])
    if not is_booked:
        duration = rng.permutation(duration)
    return pd.DataFrame({"start": start[:-2], "duration": duration})


@pytest.mark.slow
def test_fit_link_blocking_differs_from_log_gets_note():
    fit = linksim.fit(create_log(is_booked=True), **LOG_KEYS, capacity=2)
    blocking = fit.summary.set_index("metric").loc["blocking at capacity 2"]
    # Erlang B gives 0.4 for 2 Erlangs on 2 servers.
    assert [blocking["log"], blocking["model"]] == pytest.approx([0, 0.4], abs=0.02)
    [note] = get_mismatch_notes(fit)
    assert f"capacity 2 is {blocking['model']:.1%} in the model and 0.0% in the log" in note
    assert MISMATCH in fit.text
    assert fit.scenario["link"]["capacity"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("model", ["link", "staffing"])
def test_fit_independent_requests_gets_no_note(model):
    fit = linksim.fit(create_log(is_booked=False), model=model, **LOG_KEYS)
    assert get_mismatch_notes(fit) == []


@pytest.mark.slow
def test_fit_staffing_lateness_differs_from_log_gets_note():
    sla = {"staffing.sla_on": "wait", "staffing.within": 1, "staffing.target": 0.8}
    log = create_log(is_booked=True)
    fit = linksim.fit(log, model="staffing", **LOG_KEYS, overrides=sla)
    [note] = get_mismatch_notes(fit)
    assert "fraction late" in note


def test_fit_sensors_motion_with_memory_gets_note():
    # The object never turns back inside the line, but a Markov chain does half of the time.
    cells = [0, 1, 2, 3, 4, 5, 4, 3, 2, 1] * 50
    log = pd.DataFrame({"track": 1, "time": range(len(cells)), "cell": cells})
    [note] = get_mismatch_notes(linksim.fit(log, model="sensors"))
    assert "turns straight back" in note
