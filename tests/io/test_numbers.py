"""Numbers with currencies and thousands separators."""

from pathlib import Path

import pytest
from support import get_mean

import linksim


def replay(text):
    Path("log.csv").write_text(text, encoding="utf-8")
    trace = {"file": "log.csv", "arrival": "start", "holding": "minutes", "reward": "price"}
    return linksim.run({"link": {"capacity": 1, "trace": trace}, "run": {"engine": "python"}})


def replay_prices(first_price, second_price):
    text = f'start,minutes,price\n0,1,"{first_price}"\n10,1,"{second_price}"\n'
    return replay(text)


@pytest.mark.parametrize(
    ("first_price", "second_price", "total"),
    [
        ("$1,200.50", "$3", 1203.5),
        ("$1,200", "300", 1500),
        (" £ 1,200.50 ", "GBP 3.00", 1203.5),
        ("1.200,50\N{NO-BREAK SPACE}€", "3 EUR", 1203.5),
        ("R$ 1.200,50", "R$ 3,00", 1203.5),
        ("CHF 1'200.50", "CHF 3", 1203.5),
        ("1 200,50 kr.", "3 kr", 1203.5),
        ("₹1,20,000.50", "₹3", 120_003.5),
    ],
)
def test_number_with_currency_has_its_value(first_price, second_price, total):
    results = replay_prices(first_price, second_price)
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(total / 10)


@pytest.mark.parametrize(
    ("first_price", "second_price", "message"),
    [
        ("$5", "€5", r"row 3, column 'price': '€5' is not in \$"),
        ("1.200 €", "5 €", "row 2, column 'price': .* can be read two ways; set decimal"),
        ("$5", "-$5", "row 3, column 'price': .* is negative"),
        ("$5", "$5k", "row 3, column 'price': .* is not a number"),
    ],
)
def test_number_with_invalid_currency_error_names_row(first_price, second_price, message):
    with pytest.raises(linksim.InputError, match=message):
        replay_prices(first_price, second_price)


def test_number_with_thousands_comma_beside_decimal_points_has_its_value():
    results = replay('start,minutes,price\n0,1.5,"1,250"\n10,1.5,750\n')
    assert get_mean(results, "always-accept", "reward_rate") == 200
