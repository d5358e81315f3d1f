"""The HTML report, and the fragments that a notebook shows."""

import os
import shutil
from pathlib import Path

import pytest
from support import run_cli, write_file
lazy from playwright.sync_api import sync_playwright

import linksim

VIEWPORT = {"width": 420, "height": 800}
CHROMIUM_ARGUMENTS = ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def requested_urls():
    return []


@pytest.fixture(scope="module")
def page(sweep_results, requested_urls, tmp_path_factory):
    """The report of `sweep_results` in a narrow browser window."""
    executable = shutil.which("chromium")
    if not executable and not os.getenv("CI"):
        pytest.skip("needs Chromium")
    path = tmp_path_factory.mktemp("report") / "report.html"
    sweep_results.report(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        page = browser.new_page(viewport=VIEWPORT)
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(path.as_uri())
        yield page


@pytest.mark.slow
def test_report_with_markup_in_names_shows_it_as_text(page, markup_name):
    assert page.title() == "scenario"
    assert markup_name in page.inner_text(".verdict")


@pytest.mark.slow
def test_report_in_browser_shows_every_chart(page, sweep_results):
    widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
    assert len(widths) == len(sweep_results.plot())
    assert min(widths) > 500


@pytest.mark.slow
def test_report_in_narrow_window_does_not_scroll_horizontally(page):
    assert page.evaluate("document.documentElement.scrollWidth") == VIEWPORT["width"]


@pytest.mark.slow
def test_report_details_clicked_shows_all_metrics(page):
    page.click("summary")
    assert page.get_by_role("columnheader", name="lost_reward_rate").is_visible()


@pytest.mark.slow
def test_report_in_browser_requests_no_other_resource(page, requested_urls):
    assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]


@pytest.mark.slow
def test_report_scenario_run_again_reproduces_records(page, sweep_results):
    write_file(Path("study.toml"), page.inner_text("#scenario"))
    assert linksim.run("study.toml").records() == sweep_results.records()


@pytest.mark.slow
def test_notebook_summary_with_markup_in_names_escapes_it(sweep_results):
    html = sweep_results._repr_html_()
    assert "<table>" in html
    assert "<img" not in html


@pytest.mark.slow
def test_report_command_for_stored_study_lists_file_digests():
    assert run_cli("run", "link/ev-station", "--out=out", "--report=run.html").exit_code == 0
    assert run_cli("report", "out").exit_code == 0
    assert "SHA-256 of ev_sessions.csv" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_report_option_of_solve_writes_exact_values():
    assert run_cli("solve", "link/load-sweep", "--report=exact.html").exit_code == 0
    assert "exact values" in Path("exact.html").read_text(encoding="utf-8")


def test_report_option_without_html_suffix_is_input_error():
    assert run_cli("run", "link/ev-station", "--report=plugin.py").exit_code == 2


def test_report_command_without_store_is_input_error():
    assert run_cli("report", "missing").exit_code == 2
