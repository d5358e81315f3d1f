"""The charts of a study."""

from pathlib import Path

import pytest
from study_support import create_threshold, select_totals
from support import create_link_scenario, with_short_run, write_file

import linksim

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sweep_figures(sweep_results):
    return sweep_results.plot()


@pytest.fixture(scope="module")
def comparison_figures():
    return linksim.run("procurement/static").plot()


@pytest.mark.parametrize(
    "text", ["Learning curve", "Occupancy", "blocking by group", "refuses", "while measured"]
)
def test_plot_of_sweep_has_detail_chart(sweep_figures, text):
    assert any(text in title for title in sweep_figures)


def test_plot_of_sweep_shows_means(sweep_figures, sweep_results):
    line = sweep_figures["reward_rate"].axes[1].lines[0]
    rows = select_totals(sweep_results.summary, "reward_rate")
    rows = rows.query("controller == '_base' and `link.capacity` == 8")
    assert line.get_xydata().tolist() == rows[["link.load", "mean"]].to_numpy().tolist()


def test_legend_with_leading_underscore_keeps_name(sweep_figures):
    assert sweep_figures["reward_rate"].legends[0].get_texts()[0].get_text() == "_base"


def test_rejection_map_of_threshold_shows_its_limit():
    scenario = with_short_run(create_link_scenario(6, [1], [4], [1], [1]))
    results = linksim.run(scenario, {"limit": create_threshold(3)})
    [rejection_map] = results.point_details.charts.maps
    assert rejection_map.edges[0] == -0.5
    assert rejection_map.fractions == [[0, 0, 0, 0, 1]]


def test_occupancy_curve_of_trace_matches_its_rows():
    write_file(Path("log.csv"), "in,out\n0,200.5\n100,\n300,301")
    trace = {"file": "log.csv", "arrival": "in", "departure": "out", "size": 0.5}
    [curve] = linksim.run({"link": {"capacity": 1, "trace": trace}}).point_details.charts.curves
    assert curve.y == pytest.approx([0.5] * 100 + [1] * 100 + [0.75] + [0.5] * 99)


def test_figure_dict_in_notebook_shows_all_charts(comparison_figures):
    assert comparison_figures._repr_html_().count("<img") == len(comparison_figures)


def test_figure_dict_with_unknown_title_lists_titles(comparison_figures):
    with pytest.raises(KeyError, match="Comparison"):
        comparison_figures["reward_rate"]
