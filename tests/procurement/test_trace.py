import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import get_mean, run_cli, write_file

import linksim

BIDS = ["supplier,price,capacity", "Acme,1,125", "Bolt Ltd,2,50", "Core,3,130"]
# Demand of 150 takes 125 units at a price of 1 and 25 at 2.
EXPECTED_PAYMENT = 175
TWO_PERIODS = """period,supplier,price,capacity,delivered,demand
2024-01-31,Acme,1,125,100,150
2024-01-31,Bolt,2,50,25,
2024-01-31,Core,3,130,0,
2024-02-29,Bolt,2.5,50,50,80
2024-02-29,Acme,1.5,20,20,80
"""


def get_payment(*rows, **keys):
    Path("bids.csv").write_text("\n".join(rows), encoding="utf-8")
    procurement = {"demand": 150, "trace": {"file": "bids.csv"} | keys}
    scenario = {"procurement": procurement, "controllers": {"pay-as-bid": {}}}
    return get_mean(linksim.run(scenario | {"run": {"engine": "python"}}), "pay-as-bid", "payment")


@pytest.mark.parametrize(
    "row", ["Total,6,305", "TOTAL:,2,305", "Average,2,102", "All suppliers,2,305", "Razem,6,305"]
)
def test_bids_with_totals_row_error_names_row(row):
    with pytest.raises(linksim.InputError, match=r"bids.csv: row 5, .* looks like a totals row"):
        get_payment(*BIDS, row)


def test_bids_with_subtotal_for_each_period_error_names_row():
    rows = [f"{period},{bid}" for period in (1, 2) for bid in (*BIDS[1:], "Subtotal,6,305")]
    with pytest.raises(linksim.InputError, match=r"row 5, .* looks like a totals row"):
        get_payment(f"period,{BIDS[0]}", *rows)


@pytest.mark.parametrize(("name", "keys"), [("Total Gas", {}), ("Total", {"check_totals": False})])
def test_supplier_named_like_total_can_bid(name, keys):
    assert get_payment(*BIDS, f"{name},0.5,25", **keys) == 125 + 12.5


@pytest.mark.parametrize(
    ("name", "first_row"),
    [("Acme.", 2), ("A.C.M.E", 2), ("Ac\N{ZERO WIDTH SPACE}me", 2), ('"Bolt,  Ltd."', 3)],
)
def test_similar_supplier_names_error_names_both_rows(name, first_row):
    with pytest.raises(linksim.InputError, match=f"row 5, .* in row {first_row}; .*check_names"):
        get_payment(*BIDS, f"{name},4,10")


def test_similar_supplier_names_with_check_off_are_distinct():
    assert get_payment(*BIDS, "Acme.,4,10", check_names=False) == EXPECTED_PAYMENT


def test_supplier_names_with_different_digit_groups_are_distinct():
    assert get_payment(*BIDS, "lot 1-11,4,10", "lot 11-1,4,10") == EXPECTED_PAYMENT


@pytest.fixture
def scenario_file():
    """A scenario that replays `TWO_PERIODS`, with a supplier name that looks like a formula."""
    write_file(Path("bids.csv"), TWO_PERIODS.replace("Acme", "=Acme"))
    text = '[procurement.trace]\nfile = "bids.csv"\n[controllers.mc]\n[controllers.vcg]'
    return write_file(Path("s.toml"), text)


def test_replay_events_have_awards_and_payments_by_period(scenario_file):
    run_cli("run", scenario_file, "--events", "awards.csv")
    rows = pd.read_csv("awards.csv").query("controller == 'mc'")
    assert rows["supplier"].tolist()[4:] == ["'=Acme", "Bolt", "(backstop)"]
    assert rows["award"].tolist() == [125, 25, 0, 0, 20, 50, 0]
    assert rows["shortfall"].tolist() == [25, 0, 0, 0, 0, 0, 0]
    assert rows["payment"].tolist() == [275, 75, 0, 0, 200, 500, 0]
    assert rows["extra_payment"].tolist() == [0, 50, 0, 0, 0, 0, 100]


def test_replay_notes_state_assumptions(scenario_file):
    notes = run_cli("run", scenario_file).stderr
    assert "would bid otherwise" in notes
    assert "taken for true" in notes
    assert "in 1 of 2 periods" in notes
    assert "cap the true capacity: 1" in notes


@pytest.mark.slow
def test_replay_report_has_audit_chart(scenario_file):
    run_cli("run", scenario_file, "--report", "r.html")
    assert "Outlay against the gain from lying" in Path("r.html").read_text()


def test_audit_replay_adds_gains_over_periods(scenario_file):
    results = linksim.audit(scenario_file)
    assert get_mean(results, "mc", "lie_gain") == 0
    assert get_mean(results, "vcg", "lie_gain", "=Acme") == (400 - 300) + (425 - 200)


@pytest.mark.slow
@given(st.randoms(use_true_random=False), st.sampled_from([(",", "."), (";", ","), ("\t", ".")]))
def test_bids_any_row_order_and_format_give_same_metrics(rng, marks):
    def compute_means(file):
        scenario = {"procurement": {"discount": 0.9, "trace": {"file": file}}}
        summary = linksim.run(scenario, {"mc": {}}).summary
        return summary.set_index(["metric", "group"])["mean"].to_dict()

    separator, decimal = marks
    table = pd.read_csv(io.StringIO(TWO_PERIODS))
    shuffled = table.sample(frac=1, random_state=rng.randrange(99)).rename(columns=str.title)
    shuffled["Period"] = pd.to_datetime(shuffled["Period"]).dt.strftime("%d/%m/%Y")
    text = shuffled.to_csv(sep=separator, decimal=decimal, index=False)
    path = write_file(Path(f"{rng.getrandbits(60)}.csv"), f"Tenders\n\n{text}\n\n")
    assert compute_means(str(path)) == pytest.approx(compute_means(table))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            "2024-02-29,acme,1,1,,",
            "row 7, column 'supplier': 'acme' has bid in this period already",
        ),
        ("2024-02-29,Core,-1,1,,", "row 7, column 'price': '-1' is negative"),
        ("2024-02-29,Core,1,,,", "row 7, column 'capacity': a blank is not a number"),
        ("2024-02-29,Core,1,1,,90", "row 7, column 'demand': '90' differs"),
        (
            "2024-03-31,Core,1,1,,",
            "row 7, column 'demand': a blank leaves its period with no demand",
        ),
    ],
)
def test_bids_invalid_row_error_names_row(row, message):
    write_file(Path("bids.csv"), TWO_PERIODS + row)
    with pytest.raises(linksim.InputError, match=message):
        linksim.load({"procurement": {"trace": {"file": "bids.csv"}}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,month,supplier,price,capacity\n2023,1,a,1,1\n2024,1,b,1,1", "could need the year"),
        ("period,supplier,price,capacity\n2024.1,a,1,1\n2024.10,b,1,1", "same number as another"),
        (
            "supplier,price,capacity,delivered,true capacity\na,1,9,9,2",
            "more than the true capacity",
        ),
    ],
)
def test_bids_ambiguous_table_raises(text, message):
    write_file(Path("bids.csv"), text)
    with pytest.raises(linksim.InputError, match=message):
        linksim.load({"procurement": {"demand": 1, "trace": {"file": "bids.csv"}}})
