"""A trace that `train_fraction` splits into training rows and scored rows."""

import heapq

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from request_support import create_replay_scenario, generate_log
from support import get_mean, get_record

import linksim
from linksim.link import Controller

LEARNERS = {
    "threshold": {"limits": "tuned"},
    "dp-greedy": {},
    "td0": {"train_requests": 100_000},
    "approx-dp": {},
}
RESERVE_PATH = "controllers.threshold.keep_free.cheap"
# Each row has the gap before it, its holding time and its size.
ROWS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(1, 3)), min_size=12, max_size=60
)


def replay_reference(rows, capacity, first_row=0, keep_free=0):
    """Return whether each of `rows` is accepted. From `first_row` on, `keep_free` is reserved."""
    ongoing = []
    decisions = []
    for index, (arrival, departure, size) in enumerate(rows):
        while ongoing and ongoing[0][0] <= arrival:
            heapq.heappop(ongoing)
        used = sum(call_size for _, call_size in ongoing)
        reserve = keep_free if index >= first_row else 0
        decisions.append(used + size + reserve <= capacity)
        if decisions[-1]:
            heapq.heappush(ongoing, (departure, size))
    return decisions


@pytest.mark.slow
@given(ROWS, st.sampled_from(["simpy", "compiled"]), st.sampled_from([1, 3, 0.7]))
def test_scored_rows_start_from_occupancy_of_always_accept(rows, engine, load):
    gaps, holding, sizes = np.array([(0, 5, 1), (1, 5, 1), *rows]).T
    arrival = gaps.cumsum()
    split_row = len(gaps) // 2
    log = pd.DataFrame({"in": arrival / 10, "out": (arrival + holding) / 10, "size": sizes})
    scenario = create_replay_scenario(log, 5, {"load": load}, train_fraction=0.5)
    scenario["run"] = {"engine": engine}
    results = linksim.run(scenario, {"threshold": {"keep_free": {"all": 1}}})
    integer_rows = zip(10 * arrival, 10 * arrival + holding * round(10 * load), sizes, strict=True)
    decisions = replay_reference(integer_rows, 5, split_row, keep_free=1)
    assert get_mean(results, "threshold", "offered") == len(gaps) - split_row
    assert get_mean(results, "threshold", "accepted") == sum(decisions[split_row:])


@pytest.mark.slow
def test_learners_on_scored_rows_beat_unchanged_baseline():
    scenario = create_replay_scenario(generate_log(), train_fraction=0.6)
    results = linksim.run(scenario, {"always-accept": {}} | LEARNERS, workers=1)
    assert "the last 1,600 requests" in results.title
    assert any("dp-greedy is optimal only for the Markov" in note for note in results.notes)
    for name in LEARNERS:
        assert get_record(results, name, "reward_rate")["diff_low"] > 0
    baseline = results.summary.query("controller == 'always-accept'").reset_index(drop=True)
    pd.testing.assert_frame_equal(linksim.run(scenario).summary.iloc[:, :6], baseline.iloc[:, :6])


@attrs.define
class InputRecorder(Controller):
    """Records everything that it receives while it is prepared and trained."""

    train_requests: int = 500
    inputs: list = attrs.field(init=False, factory=list)

    def prepare(self, model, trainer):
        arrays = (model.sizes, model.rewards, model.mean_holding, model.rates_over_cycle)
        self.inputs += [array.tolist() for array in (*arrays, *model.request_prototypes)]
        self.inputs.append(trainer.score(InputRecorder(), 100))

    def decide(self, link, request):
        self.inputs.append((link.time, link.cycle_time, link.used, *request))
        return True


@pytest.mark.slow
def test_training_inputs_changed_scored_rows_are_unchanged():
    def record_inputs(log):
        link = {"time_unit": "h", "reward_per": "time", "holding_known": True}
        scenario = create_replay_scenario(log, 10, link, train_fraction=0.5)
        inputs = linksim.run(scenario, {"recorder": InputRecorder}).controllers["recorder"].inputs
        assert len(inputs) > 100
        return np.hstack([np.ravel(values) for values in inputs])

    log = generate_log(1000).assign(size=1)
    log.loc[490, "out"] = None
    changed_log = log.copy()
    changed_log.loc[500:, ["in", "out", "pay", "size"]] *= [2, 3, 7, 2]
    assert record_inputs(log) == pytest.approx(record_inputs(changed_log))


@pytest.mark.parametrize("name", LEARNERS)
def test_learner_without_train_fraction_raises(name):
    message = f"controllers.{name}.*set link.trace.train_fraction"
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_replay_scenario(generate_log(100)), {name: LEARNERS[name]})


def create_tuning_scenario(**tune):
    """Return a split log in whose scored half the rewards of the two classes are swapped."""
    log = generate_log()
    log.loc[2000:, "pay"] = 11 - log.pay
    scenario = create_replay_scenario(log, train_fraction=0.5)
    return scenario | {"controllers": {"threshold": {}}, "tune": tune}


@pytest.mark.slow
def test_tune_controller_setting_uses_only_training_rows():
    tuned = linksim.tune(create_tuning_scenario(vary={RESERVE_PATH: [0, 8]}))
    assert tuned.values[RESERVE_PATH] >= 2
    assert get_mean(tuned, "threshold", "offered") == 2000


def test_tune_controller_setting_without_train_fraction_raises():
    scenario = create_tuning_scenario(vary={RESERVE_PATH: [0, 8]})
    with pytest.raises(linksim.InputError, match="train_fraction"):
        linksim.tune(scenario, overrides={"link.trace.train_fraction": None})


@pytest.mark.slow
def test_tune_capacity_uses_all_rows():
    scenario = create_tuning_scenario(
        minimize="link.capacity", vary={"link.capacity": [1, 60]}, require={"blocking": "<= 1%"}
    )
    tuned = linksim.tune(scenario)
    log = scenario["link"]["trace"]["file"]
    rows = list(zip(log["in"], log["out"], [1] * 4000, strict=True))
    expected = next(
        capacity for capacity in range(16, 60) if sum(replay_reference(rows, capacity)) >= 3960
    )
    assert tuned.values == {"link.capacity": expected}
    assert get_mean(tuned, "threshold", "offered") == 4000
    assert any("sized on the whole log" in note for note in tuned.notes)
