"""TD(0) with feature adaptation, which evaluates a policy and does not improve it.

Policy: that of PTLC. The value of one junction's quantized states is approximated by a weighted sum
of a few feature columns. After each episode, the column with the smallest weight is replaced by
that approximation, and the column with the next smallest by random numbers.

Assumptions: the junction's quantized states form a Markov chain. The error is measured against the
exact value of the chain of all observed transitions.

Source: Bhatnagar, Borkar and Prashanth (2013), who rank signed weights rather than magnitudes.
"""

from typing import Any, override

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt
from numpy.typing import NDArray
lazy from scipy import sparse
lazy from scipy.sparse.linalg import spsolve

import linksim
from linksim import Floats, Integers
from linksim.controllers.traffic._quantized import GRADE_COUNT
from linksim.controllers.traffic.ptlc import PTLC
from linksim.traffic import RoadNetwork, Roads

# With more lanes, a state could overflow a 64-bit integer.
_MAX_LANES = 20


@linksim.compiled
@attrs.define
class TDAdaptation(PTLC):
    """Follow PTLC, and measure how well TD(0) with adapted features evaluates it.

    Parameters
    ----------
    junction
        The name of the junction to evaluate. By default it is the first.
    columns
        The number of features.
    episodes, episode_steps
        The number of episodes, and the number of decisions in each.
    learning_rate, discount
        The step size of TD(0), and the discount factor for each decision.

    Attributes
    ----------
    errors
        After each episode, the root mean square error over the visits, relative to the exact value.
    """

    junction: str | None = None
    columns: int = attrs.field(default=5, validator=[ge(3), le(100)])
    episodes: int = attrs.field(default=200, validator=[ge(1), le(2000)])
    episode_steps: int = attrs.field(default=2500, validator=[ge(10), le(25_000)])
    learning_rate: float = attrs.field(default=0.01, validator=[gt(0), le(1)])
    discount: float = attrs.field(default=0.9, validator=[ge(0), lt(1)])
    errors: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        junction="junction",
        columns="columns",
        episodes="episodes",
        episode_steps="episode_steps",
        learning_rate="learning_rate",
        discount="discount",
        errors="errors",
    )

    trains = True

    @override
    def prepare(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        super().prepare(model, trainer)
        states, costs = self._record_trajectory(model, trainer)
        exact_values = compute_exact_values(states, costs, self.discount)
        visit_counts = np.bincount(states)
        squared_norm = visit_counts @ exact_values**2 or 1

        features = trainer.rng.random((len(visit_counts), self.columns))
        weights = np.zeros(self.columns)
        self.errors = np.zeros(self.episodes)
        for episode in range(self.episodes):
            rows = slice(episode * self.episode_steps, (episode + 1) * self.episode_steps + 1)
            _run_td0(
                states[rows], costs[rows], features, weights, self.discount, self.learning_rate
            )
            squared_errors = (features @ weights - exact_values) ** 2
            self.errors[episode] = np.sqrt(visit_counts @ squared_errors / squared_norm)
            features, weights = adapt_features(features, weights, trainer.rng)
        self.remark = (
            f"over {len(visit_counts):,} states the value's relative error is {self.errors[0]:.3f}"
            f" after one episode, and {self.errors[-1]:.3f} after {self.episodes:,}"
        )

    @override
    def as_table(self, model: RoadNetwork) -> dict[str, Any]:
        return {"episode": np.arange(len(self.errors)) + 1, "relative error": self.errors}

    def _record_trajectory(
        self, model: RoadNetwork, trainer: linksim.Trainer
    ) -> tuple[NDArray[np.intp], Floats]:
        """Return the junction's state indices and mean slot costs in a run of PTLC by `trainer`."""
        index = 0 if self.junction is None else model.get_junction_index(self.junction, "junction")
        first_lane, stop_lane = model.first_lane[index : index + 2].tolist()
        if stop_lane - first_lane > _MAX_LANES:
            raise linksim.InputError(
                f"{model.junction_names[index]} has {stop_lane - first_lane} lanes, and the limit"
                f" is {_MAX_LANES}; name another junction",
                key="junction",
            )
        step_count = self.episodes * self.episode_steps + 1
        recorder = _TrajectoryRecorder(
            every=self.every,
            l1=self.l1,
            l2=self.l2,
            t1=self.t1,
            junction_index=index,
            lane_range=(first_lane, stop_lane),
            states=np.zeros(step_count, np.int64),
            cumulative_costs=np.zeros(step_count),
        )
        trainer.run(recorder, step_count * self.every)
        _, state_indices = np.unique(recorder.states, return_inverse=True)
        return state_indices, np.diff(recorder.cumulative_costs) / self.every


def adapt_features(
    features: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return new features, with a column from `rng`, and weights that give `features @ weights`."""
    values = features @ weights
    value_column, random_column = abs(weights).argsort()[:2]
    new_weights = np.zeros(len(weights))
    new_weights[value_column] = abs(values).max()
    new_features = features.copy()
    new_features[:, value_column] = values / (new_weights[value_column] or 1)
    new_features[:, random_column] = rng.random(len(values))
    return new_features, new_weights


def compute_exact_values(states: NDArray[np.intp], costs: Floats, discount: float) -> Floats:
    """Return the values, under `discount`, of the Markov chain fitted to `states` and `costs`."""
    state_count = states.max() + 1
    sources = states[:-1]
    visit_counts = np.bincount(sources, minlength=state_count).clip(1)
    transitions = sparse.csc_array(
        (1 / visit_counts[sources], (sources, states[1:])), (state_count, state_count)
    )
    mean_costs = np.bincount(sources, costs, state_count) / visit_counts
    matrix = (sparse.eye_array(state_count) - discount * transitions).tocsc()
    return np.array(spsolve(matrix, mean_costs), ndmin=1)


@linksim.kernel
def _run_td0(
    states: Any, costs: Floats, features: Floats, weights: Floats, discount: float, step_size: float
) -> None:
    """Update `weights` in place for each transition in `states`, which has its entry of `costs`."""
    for step in range(len(states) - 1):
        state = states[step]
        next_state = states[step + 1]
        error = costs[step]
        for i in range(len(weights)):
            error += weights[i] * (discount * features[next_state, i] - features[state, i])
        for i in range(len(weights)):
            weights[i] += step_size * error * features[state, i]


@linksim.compiled
@attrs.define(kw_only=True)
class _TrajectoryRecorder(PTLC):
    """PTLC that records one junction's `states` and `cumulative_costs` before each decision."""

    junction_index: int
    lane_range: tuple[int, int]
    states: Integers
    cumulative_costs: Floats

    @override
    def observe(self, roads: Roads) -> None:
        if roads.slot % self.every == 0:
            state = roads.phase[self.junction_index]
            for lane in range(self.lane_range[0], self.lane_range[1]):
                state = state * GRADE_COUNT + self.get_grade(roads, lane)
            step = roads.slot // self.every - 1
            self.states[step] = state
            self.cumulative_costs[step] = roads.cost[self.junction_index]
