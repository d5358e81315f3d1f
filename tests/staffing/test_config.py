"""Errors in the `[staffing]` table."""

import pytest

import linksim


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"classes.urgent.target": 1},
            "urgent.target: must be a fraction such as 0.95, and below 1",
        ),
        ({"classes.urgent.within": None}, "classes.urgent: needs an SLA"),
        ({"skills.junior.share": 0.2}, "skills: the fractions of tickets must add up to 1"),
        ({"shifts.day.start": "8 o'clock"}, "shifts.day.start: must be a time of day"),
        ({"shifts.day.hours": None}, "shifts.day: set both start and hours"),
        ({"shifts.day.days": []}, "shifts.day.days: must name at least one weekday"),
        ({"shifts.day.start": {"from": "7:00", "to": "9:00"}}, "day.start.step: is missing"),
        (
            {"shifts.day.start": {"from": "7:00", "to": "9:00", "step": "90 s"}},
            "day.start.step: must be an integer number of minutes",
        ),
        ({"shifts.day.breaks": [{"after": 8, "duration": 1}]}, "day.breaks: must lie within"),
        ({"shifts.day.breaks": [{"duration": 1}]}, "day.breaks: set either after"),
        ({"shrinkage": 30}, "shrinkage: must be from 0 to 0.9"),
        ({"mean_timeout": -1}, "mean_timeout: must be above 0"),
        ({"mean_timeout": 1, "timeout": 2}, "timeout: sets a mean"),
        ({"max_abandonment": 0.05}, "mean_timeout: is missing"),
        ({"max_abandonment": 5}, "max_abandonment: must be a fraction"),
        ({"cycle": "5 d"}, "cycle: must divide a week"),
        ({"window": "7 h"}, "window: must divide the cycle"),
        ({"plan": "log"}, "plan: .* only replays a trace with agent or staff"),
        ({"plan": {"nihgt": [1, 1]}}, "plan: unknown shift 'nihgt'; did you mean 'night'"),
        ({"plan": {"night": [1]}}, "plan.night: must be 2 numbers"),
        ({"trace": {"file": "a.csv", "arrival": "a", "departure": "b"}}, "would include waiting"),
    ],
)
def test_run_invalid_setting_raises_with_key(overrides, message):
    overrides = {f"staffing.{key}": value for key, value in overrides.items()}
    with pytest.raises(linksim.InputError, match=message):
        linksim.run("staffing/tiny", overrides=overrides)
