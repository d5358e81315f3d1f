"""`Results.plot` with a metric, and the styles of controllers."""

import io

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

import linksim


def get_lines(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def get_style(line):
    return line.get_color(), line.get_marker(), line.get_linestyle()


def select_rows(results, metric, group="all"):
    rows = results.summary
    return rows[(rows.controller == "greedy") & (rows.metric == metric) & (rows.group == group)]


@pytest.mark.parametrize(("name", "group"), [("blocking", "all"), ("blocking.c2", "c2")])
def test_plot_metric_of_sweep_shows_means(sweep_scenario, name, group):
    results = linksim.run(sweep_scenario)
    expected = select_rows(results, "blocking", group)[["link.load", "mean"]].to_numpy().tolist()
    assert get_lines(results.plot(name))["greedy"].get_xydata().tolist() == expected


def test_plot_metric_of_sweep_shows_intervals(sweep_scenario):
    results = linksim.run(sweep_scenario)
    rows = select_rows(results, "blocking")
    [band] = results.plot("blocking").collections[1].get_paths()
    assert set(band.vertices[:, 1]) == {*rows.low, *rows.high}


def test_plot_metric_with_bound_has_bound_line(sweep_scenario):
    results = linksim.run(sweep_scenario)
    line = get_lines(results.plot("reward_rate"))["Upper bound"]
    assert list(line.get_ydata()) == list(select_rows(results, "reward_rate_ceiling")["mean"])


def test_plot_metric_of_single_point_shows_mean_and_bound(scenario):
    results = linksim.run(scenario)
    lines = get_lines(results.plot("reward_rate"))
    assert list(lines) == ["open", "greedy", "Upper bound"]
    assert list(lines["greedy"].get_xdata()) == list(select_rows(results, "reward_rate")["mean"])


def test_plot_metric_with_diff_shows_paired_differences(sweep_scenario):
    results = linksim.run(sweep_scenario)
    [line] = get_lines(results.plot("blocking", diff=True)).values()
    assert list(line.get_ydata()) == list(select_rows(results, "blocking")["diff"])


def test_plot_metric_with_ax_returns_that_ax(sweep_scenario):
    ax = Figure().subplots()
    assert linksim.run(sweep_scenario).plot("blocking", ax) is ax
    assert list(get_lines(ax)) == ["open", "greedy"]


@pytest.mark.parametrize(("at", "capacity"), [(None, 6), ({"link.capacity": 8}, 8)])
def test_plot_metric_of_two_paths_fixes_second_path(sweep_scenario, at, capacity):
    sweep_scenario["sweep"]["link.capacity"] = [6, 8]
    results = linksim.run(sweep_scenario)
    ax = results.plot("blocking", at=at)
    rows = select_rows(results, "blocking")
    expected = rows[rows["link.capacity"] == capacity]["mean"]
    assert ax.get_title() == f"Capacity = {capacity}"
    assert list(get_lines(ax)["greedy"].get_ydata()) == list(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "blockng"}, "did you mean 'blocking'"),
        ({"metric": "blocking.video"}, "unknown group 'video'"),
        ({"metric": "blocking", "at": {"link.lod": 1}}, "did you mean 'link.load'"),
        ({"metric": "blocking", "at": {"link.load": 3}}, "choices are: 0.5, 1, 2"),
        ({"diff": True}, "need a metric"),
    ],
)
def test_plot_with_invalid_argument_raises_error(sweep_scenario, arguments, message):
    results = linksim.run(sweep_scenario)
    with pytest.raises(linksim.InputError, match=message):
        results.plot(**arguments)


def test_plot_with_15_controllers_gives_distinct_markers(sweep_scenario):
    sweep_scenario["controllers"] = {f"c{index}": {"use": "always-accept"} for index in range(15)}
    lines = get_lines(linksim.run(sweep_scenario).plot("blocking"))
    assert len({line.get_marker() for line in lines.values()}) == 15


def test_plot_gives_controller_same_style_in_each_chart(sweep_scenario):
    results = linksim.run(sweep_scenario)
    lines = get_lines(results.plot("blocking"))
    difference = get_lines(results.plot("reward_rate", diff=True))["greedy"]
    occupancy = get_lines(results.plot()["Occupancy over time (at link.load = 1)"].axes[0])
    assert get_style(lines["greedy"]) == get_style(difference) == get_style(occupancy["greedy"])
    assert set(get_style(lines["greedy"])).isdisjoint(get_style(lines["open"]))


def test_savefig_as_pdf_embeds_truetype_and_keeps_rcparams(scenario):
    file = io.BytesIO()
    linksim.run(scenario).plot("blocking").figure.savefig(file, format="pdf")
    assert b"/FontFile2" in file.getvalue()
    assert b"/Type3" not in file.getvalue()
    assert mpl.rcParams["pdf.fonttype"] == 3


def test_plot_metric_with_log_scale_renders_ticks_as_math(sweep_scenario):
    ax = linksim.run(sweep_scenario).plot("reward_rate")
    ax.set_yscale("log")
    file = io.StringIO()
    ax.figure.savefig(file, format="svg")
    assert r">$\mathdefault" not in file.getvalue()


@pytest.mark.parametrize("fixture_name", ["scenario", "sweep_scenario"])
def test_plot_metric_with_zero_differences_has_unit_range(request, fixture_name):
    results = linksim.run(
        request.getfixturevalue(fixture_name), {"copy": "always-accept"}, only=["open"]
    )
    ax = results.plot("blocking", diff=True)
    low, high = ax.get_ylim() if results.is_sweep else ax.get_xlim()
    assert low < -1 < 1 < high
