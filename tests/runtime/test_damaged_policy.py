"""A damaged policy file gives its original results or an error, never other results."""

from pathlib import Path

import pytest
from fuzz_support import SHORT_RUN, capture_outcome, damage_content, serialize_records
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_three_class_scenario

import linksim

FROZEN_POLICY = Path(__file__).parents[1] / "link/policy-format-2/threshold.policy"


def run_policy(content):
    Path("saved.policy").write_bytes(content)
    controllers = {"saved": {"use": "saved.policy"}}
    scenario = create_three_class_scenario() | {
        "controllers": controllers,
        "run": SHORT_RUN | {"requests": 300},
    }
    return serialize_records(linksim.run(scenario))


@pytest.mark.slow
@settings(max_examples=60)
@given(data=st.data(), replacement=st.binary(max_size=8))
def test_damaged_policy_gives_original_results_or_error(data, replacement):
    content = FROZEN_POLICY.read_bytes()
    expected = run_policy(content)
    offset = data.draw(st.integers(0, len(content) - 1))
    actual, error = capture_outcome(run_policy, damage_content(content, offset, replacement))
    if error:
        assert "saved.policy" in str(error)
    else:
        assert actual == expected
