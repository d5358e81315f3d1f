from pathlib import Path

import pandas as pd
import pytest
from sensors_support import load_matrix
from support import write_file

import linksim

MATRIX = [[0.5, 0.5, 0], [0.25, 0.25, 0.5], [0, 0.125, 0.75]]
ROWS = "0.5,0.5,0\n0.25,0.25,0.5\n0,0.125,0.75\n"


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeffMobility, March\n\n" + ROWS.replace("\n", "\r\n") + ",,\n",
        "0,5;0,5;0\n0,25;0,25;0,5\n0;0,125;0,75",
        ROWS.replace(",", " "),
        ROWS.replace("\n", ",\n"),
        "0.5\t0.5\t\n0.25\t0.25\t0.5\n\t0.125\t0.75\n",
        "0,1,2\n" + ROWS,
        "50%,50%,0%\n25%,25%,50%\n0%,12.5%,75%\n",
        "50 %;50 %;\n25 %;25 %;50 %\n;12,5\N{NO-BREAK SPACE}%;75 %\n",
        pd.DataFrame(MATRIX).to_csv(),
        "from,hall,lab,exit\nhall,0.5,0.5,0\nlab,0.25,0.25,0.5\nexit,0,0.125,0.75\n",
        ",C,A,B\na,0,0.5,0.5\nb,0.5,0.25,0.25\nc,0.75,0,0.125\n",
    ],
)
def test_matrix_file_any_common_format_is_read(text):
    Path("p.csv").write_bytes(text.encode())
    assert load_matrix({"matrix": "p.csv"}).tolist() == MATRIX


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_matrix_file_trailing_blanks_are_zero(separator):
    Path("p.csv").write_text(",1,\n,,1\n1,,\n".replace(",", separator))
    assert load_matrix({"matrix": "p.csv"}).tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_matrix_file_comma_in_number_is_decimal_mark():
    Path("p.csv").write_text("33,333%;66,667%\n1,000;0\n")
    assert load_matrix({"matrix": "p.csv"}).ravel() == pytest.approx([0.33333, 0.66667, 1, 0])


def test_matrix_workbook_is_read():
    pd.DataFrame(MATRIX).to_excel("p.xlsx")
    assert load_matrix({"matrix": "p.xlsx"}).tolist() == MATRIX


def test_matrix_data_frame_is_read():
    assert load_matrix({"matrix": pd.DataFrame(MATRIX)}).tolist() == MATRIX


def test_matrix_rounded_thirds_are_rescaled():
    assert load_matrix({"matrix": [[0.333] * 3] * 3}) == pytest.approx(1 / 3)


def test_matrix_row_with_mixed_precision_is_rescaled():
    rows = [[0.333] * 3, [0.0417, 0.958, 0], [0, 0, 1]]
    assert load_matrix({"matrix": rows}).sum() == pytest.approx(3)


def test_matrix_row_with_two_decimals_keeps_exit():
    assert load_matrix({"matrix": [[0.5, 0.49]] * 2}).sum() == pytest.approx(1.98)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,0.5\n\n0.7,0.7\n", "p.csv: row 3: the probabilities add up to 1.4"),
        ("0.5,0.5\n1,-0.5\n", "p.csv: row 2, number 2: '-0.5' is negative"),
        ("50%,50%\n100%,-5%\n", "p.csv: row 2, number 2: '-5' is negative"),
        ("0.5,0.5,0\n1,x,0\n0,0,1\n", "row 2, number 2: 'x' is not a number"),
        ("0.5,0.5,0\n1,0\n0,0,1\n", "row 2: has 2 cells, but most rows have 3"),
        ("0.5,0.5,0\n0.2,0.3,0.5\n", "must be square, but has 2 rows of 3"),
        (",1,2\n0,0.5,0.5\n1,0.5,0.5\n", "differ in the labels 0, 2"),
        ("0.5,0.5\n0.5,n/a\n", "'n/a' is not a number"),
        (",a,A\na,0.2,0.8\nA,0.5,0.5\n", "p.csv: 'a' and 'A' are one name"),
        ("\n", "is empty"),
    ],
)
def test_matrix_file_invalid_error_names_row(text, message):
    write_file(Path("p.csv"), text)
    with pytest.raises(linksim.InputError, match=message):
        load_matrix({"matrix": "p.csv"})
