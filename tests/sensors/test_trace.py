import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sensors_support import load_matrix
from support import get_mean, get_record, run_cli, write_file

import linksim

TRACKS = "track_id,time,cell\na,0,0\na,1,1\na,2,1\na,5,2\na,6,2\nb,7,2\nb,8,1\nb,9,0\nb,10,0\n"
JITTER = np.random.default_rng(1).uniform(-0.05, 0.05, 41)
MIDNIGHT_LOG = pd.DataFrame(
    {
        "id": "a",
        "date": ["2024-01-01", "2024-01-01", "2024-01-02"],
        "time": ["23:59:58", "23:59:59", "00:00:00"],
        "cell": ["Hall", "door", "lab"],
    }
)


def create_random_walks(track_count=40, step_count=250, seed=1):
    rng = np.random.default_rng(seed)
    moves = rng.choice([-1, 0, 1], (track_count, step_count), p=[0.15, 0.25, 0.6])
    tracks, steps = np.indices(moves.shape).reshape(2, -1)
    cells = moves.cumsum(axis=1).ravel() % 11
    return pd.DataFrame({"track_id": tracks, "time": steps + 100 * tracks, "cell": cells})


def replay_events(trace, **sensors):
    scenario = {"sensors": sensors | {"trace": trace}, "run": {"rows": "all", "engine": "python"}}
    linksim.run(scenario, events="steps.csv")
    return pd.read_csv("steps.csv")


def get_replayed_rows(times, **trace):
    log = pd.DataFrame({"track": 1, "time": times, "cell": range(len(times))})
    return replay_events({"file": log, **trace})["cell"].tolist()


def test_fit_names_differing_only_in_case_raise():
    write_file(Path("t.csv"), "track,time,cell\n1,0,a\n1,1,A\n1,2,a\n")
    with pytest.raises(linksim.InputError, match="'a' and 'A' are one name"):
        linksim.fit({"sensors": {"names": ["a", "A"], "trace": {"file": "t.csv"}}})


@pytest.mark.parametrize(("exits", "exit_counts"), [(False, [0, 0, 0]), (True, [1, 0, 1])])
def test_fit_track_with_gap_counts_no_move_across_it(exits, exit_counts):
    write_file(Path("t.csv"), TRACKS)
    move_counts = np.array([[1, 1, 0], [1, 1, 0], [0, 1, 1]])
    counts = move_counts + 0.5 * np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    expected = counts / (counts.sum(axis=1) + exit_counts)[:, None]
    fit = linksim.fit({"sensors": {"line": 3, "trace": {"file": "t.csv", "exits": exits}}})
    assert load_matrix(fit.scenario["sensors"]) == pytest.approx(expected, abs=1e-6)


def test_replay_matrix_is_fitted_to_training_tracks_only():
    log = create_random_walks()
    changed_log = pd.concat([log[:5000], create_random_walks(seed=2)[5000:]])
    matrix = load_matrix({"trace": {"file": log}})
    assert np.array_equal(matrix, load_matrix({"trace": {"file": changed_log}}))
    assert np.diag(matrix, 1) == pytest.approx(0.6, abs=0.07)


@pytest.mark.slow
def test_replay_measures_scored_tracks_only():
    log = create_random_walks()
    scenario = {"sensors": {"trace": {"file": log}}}
    results = linksim.run(scenario, {"qmdp": {}, "periodic": {}}, events="steps.csv")
    steps = pd.read_csv("steps.csv").query("controller == 'qmdp'")
    assert steps["cell"].tolist() == log["cell"][5000:].tolist()
    cost = get_record(results, "qmdp", "cost")
    assert cost["low"] < cost["mean"] == pytest.approx(steps["cost"].mean())
    assert get_mean(results, "qmdp", "cost_ceiling") < cost["mean"]
    assert cost["mean"] < get_mean(results, "periodic", "cost")


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"duration": 3}, "run.duration: does not apply to a log"),
        ({"warmup": 9}, "run.warmup: leaves no row"),
    ],
)
def test_replay_invalid_run_setting_error_names_key(run, message):
    write_file(Path("t.csv"), TRACKS)
    with pytest.raises(linksim.InputError, match=message):
        linksim.run({"sensors": {"trace": {"file": "t.csv"}}, "run": run})


@given(st.lists(st.integers(0, 1), min_size=3, max_size=6), st.sampled_from([0.2, 0.7]))
def test_hindsight_bound_equals_minimum_over_all_schedules(cells, price):
    # A schedule is 1 in each step awake. It starts awake, and sleeps for at most two steps.
    schedules = [(1, *rest) for rest in itertools.product([0, 1], repeat=len(cells) - 1)]
    feasible = np.array([row for row in schedules if "000" not in "".join(map(str, row))])
    min_cost = sum(
        (price * feasible.sum(axis=1) + (1 - feasible) @ (np.array(cells) == sensor)).min()
        for sensor in (0, 1)
    )
    log = pd.DataFrame({"track": 1, "time": range(len(cells)), "cell": cells})
    sensors = {"line": 2, "longest_sleep": 2, "energy_price": price, "trace": {"file": log}}
    results = linksim.run({"sensors": sensors, "run": {"rows": "all", "engine": "python"}})
    assert get_mean(results, "always-on", "cost_ceiling") == pytest.approx(min_cost / len(cells))


@pytest.mark.slow
@given(st.randoms(use_true_random=False), st.sampled_from(",;\t"), st.booleans())
def test_log_any_row_order_and_format_gives_same_matrix(rng, separator, has_dates):
    log = create_random_walks(track_count=4, step_count=30)
    expected = load_matrix({"trace": {"file": log}})
    if has_dates:
        timestamps = pd.Timestamp("2024-03-20") + log["time"] * pd.Timedelta("5s")
        log["time"] = timestamps.dt.strftime("%d.%m.%Y %H:%M:%S")
    log = log.sample(frac=1, random_state=rng.randrange(99))
    log.columns = ["Track ID", "TIME", "Cell"]
    path = Path(f"{rng.getrandbits(60)}.csv")
    write_file(path, "Export\n\n" + log.to_csv(sep=separator, index=False))
    assert np.array_equal(load_matrix({"trace": {"file": str(path)}}), expected)


def test_log_with_coordinates_is_sampled_on_grid():
    x = [0.5, 3, 10.5, 14, 21, 25, 21, 12]
    log = pd.DataFrame({"id": "a", "t": np.arange(8) / 2, "x": x, "y": [1] * 6 + [11] * 2})
    events = replay_events({"file": log, "cell_size": 10, "step": 1})
    assert events["cell"].tolist() == [3, 4, 5, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,8,2", "row 11, column 'time': '8' is in its track twice"),
        ("b,11,3", "row 11, column 'cell': '3' is not a cell; they are numbered from 0 to 2"),
        ("b,soon,1", "row 11, column 'time': 'soon' is not a number"),
        (",12,1", "row 11, column 'track_id': a blank is not a track's name"),
    ],
)
def test_log_invalid_row_raises_unless_skipped(row, message):
    write_file(Path("t.csv"), TRACKS + row)
    with pytest.raises(linksim.InputError, match=message):
        load_matrix({"line": 3, "trace": {"file": "t.csv"}})
    assert len(load_matrix({"line": 3, "trace": {"file": "t.csv", "skip_bad_rows": True}})) == 3


@pytest.mark.slow
def test_cli_fitted_scenarios_can_be_tuned_and_plotted():
    create_random_walks().to_csv("t.csv", index=False)
    fit = run_cli("fit", "t.csv", "--model=sensors", "--write=fit.toml", "--replay=log.toml")
    assert fit.exit_code == 0
    vary = '--set=tune.vary={"controllers.fcr.threshold" = [0.01, 0.9]}'
    assert "training rows alone" in run_cli("tune", "log.toml", "--only=fcr", vary).stderr
    assert run_cli("run", "fit.toml", "--only=qmdp", "--out=results").exit_code == 0
    assert "Duty cycles" in linksim.open_results("results").plot()


def test_log_faster_than_step_keeps_nearest_rows():
    assert get_replayed_rows(np.arange(41) + JITTER, step=2)[:-1] == list(range(0, 40, 2))
    assert get_replayed_rows(np.arange(41) / 4, step=1) == list(range(0, 41, 4))
    assert len(get_replayed_rows(np.arange(61) * 2, step=3)) == 41


def test_log_with_drifting_clock_keeps_all_rows():
    assert get_replayed_rows((1 + 4 * JITTER).cumsum(), step=1) == list(range(41))


def test_replay_only_long_gap_starts_episode():
    log = pd.DataFrame({"track": 1, "time": [0, 1, 2, 4, 5, 20, 21], "cell": 0})
    assert np.flatnonzero(replay_events({"file": log})["restarted"]).tolist() == [0, 5]


def test_log_with_dates_and_declared_names_replays_across_midnight():
    names = ["hall", "door", "lab"]
    assert replay_events({"file": MIDNIGHT_LOG}, line=3, names=names)["cell"].tolist() == names


def test_log_across_midnight_without_dates_raises():
    with pytest.raises(linksim.InputError, match="may lie before midnight"):
        replay_events({"file": MIDNIGHT_LOG.drop(columns="date")})
