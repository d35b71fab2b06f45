"""The detector's own tables, against the libraries that keep such data."""

from decimal import Decimal

import pint
import pytest
from babel.numbers import get_currency_symbol, is_currency

from handrail.analysis.lexicon import listed
from handrail.analysis.lexicon.units import CURRENCY_CODES, CURRENCY_SIGNS, UNITS

BASES = {
    "mass": "gram", "length": "metre", "area": "metre**2", "volume": "litre", "time": "second",
    "data": "byte", "speed": "km/hour", "power": "watt", "frequency": "hertz", "voltage": "volt",
}  # fmt: skip


@pytest.fixture(scope="module")
def registry():
    return pint.UnitRegistry()


@pytest.mark.parametrize("dimension", BASES)
def test_each_unit_has_the_size_that_pint_gives_it(registry, dimension):
    compared = 0
    for size, names in UNITS[dimension].items():
        spelled = (name.replace(" ", "_") for name in listed(names) if len(name) > 3)
        sizes = [
            registry(name).m_as(BASES[dimension])
            for name in spelled
            if name.isidentifier()
            and name in registry
            and registry(name).is_compatible_with(BASES[dimension])
        ]
        compared += bool(sizes)
        assert not sizes or pytest.approx(float(Decimal(size)), rel=1e-5) in sizes, names
    assert compared


def test_each_currency_and_sign_is_one_that_babel_knows():
    assert all(map(is_currency, CURRENCY_CODES))
    for code in ("EUR", "GBP", "INR", "KRW", "ILS", "VND", "CAD", "AUD", "BRL", "MXN", "HKD"):
        assert CURRENCY_SIGNS[get_currency_symbol(code, "en_US").lower()] == code
