import pytest
from network_support import create_network_scenario, create_triangle_table
from support import get_mean, get_record

import linksim
from linksim.network.exact import stationarity


def create_small_triangle(**settings):
    return create_triangle_table(resources={"ab": 2, "bc": 3, "ac": 2}, **settings)


def test_dp_greedy_saved_policy_reproduces_run(tmp_path):
    scenario = create_network_scenario(create_small_triangle(), "dp-greedy")
    linksim.save(scenario, "dp-greedy", tmp_path / "best.policy")
    results = linksim.run(scenario, {"saved": str(tmp_path / "best.policy")})
    assert get_mean(results, "saved", "refused") == get_mean(results, "dp-greedy", "refused") > 0


def test_dp_greedy_random_sizes_beats_first_fit():
    table = create_small_triangle()
    table["classes"]["a-b"]["size"] = {"law": "uniform", "low": 0.1, "high": 1.9}
    table["classes"]["b-c"]["reward"] = 10
    results = linksim.run(create_network_scenario(table, "first-fit", "dp-greedy", ceilings=False))
    assert get_record(results, "dp-greedy", "reward_rate")["diff"] > 0


def test_dp_greedy_queue_is_refused():
    scenario = create_network_scenario(create_small_triangle(timeout=1), "dp-greedy")
    with pytest.raises(linksim.InputError, match="with a queue; use approx-dp"):
        linksim.run(scenario)


@pytest.mark.slow
def test_dp_greedy_compiled_table_matches_reference(monkeypatch):
    monkeypatch.setattr(stationarity, "_MAX_PYTHON_DECISIONS", 0)
    scenario = create_network_scenario(create_triangle_table(), "dp-greedy", engine="compiled")
    reward_rate = get_mean(linksim.solve(scenario), "dp-greedy", "reward_rate")
    assert reward_rate == pytest.approx(14.03270761, abs=5e-9)
