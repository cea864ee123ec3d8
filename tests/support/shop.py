"""A small library with a suite and a history, for the pipelines that seed faults into a repository as it stands."""

import json

from r2e_assets.tasks.read import Task
from tests.support.repos import PYPROJECT, Repo

PRICES = '''\
"""Prices, in cents."""


def discounted(price, percent):
    """Takes a percentage off a price, and rounds the discount down. No price falls below 100."""
    cut = _share(price, percent)
    return max(price - cut, 100)


def _share(amount, percent):
    # Whole cents only.
    return amount * percent // 100


def with_tax(price):
    return price + price // 5


def shipping(weight):
    return 300 + 20 * weight


def label(name, price):
    return name.strip().upper() + ": " + str(price)


def untested(price):
    return price - 1
'''
TESTS = """\
import functools

import pytest

from shop import prices


def test_discount():
    assert prices.discounted(2000, 15) == 1700


def test_floor():
    assert prices.discounted(120, 50) == 100


class TestTax:
    # The usual rate.
    @pytest.mark.parametrize("net, gross", [(500, 600), (0, 0)])
    def test_tax(self, net, gross):
        assert prices.with_tax(net) == gross


def test_shipping():
    assert functools.partial(prices.shipping, 12)() == 540


def test_label():
    assert prices.label("tea", 250) == "TEA: 250"
"""
FIXED_TEST = '\n\ndef test_padded_label():\n    assert prices.label(" jam ", 320) == "JAM: 320"\n'
OTHER_TESTS = "from shop import NAME\n" + "".join(
    f"\n\ndef test_name_{at}():\n    assert NAME[{at}] == {letter!r}\n" for at, letter in enumerate("corner")
)


def shop_repo(path):
    repo = Repo(path)
    files = {
        "pyproject.toml": PYPROJECT.replace("calc", "shop"),
        "shop/__init__.py": '"""A shop."""\n\nNAME = "corner"\n',
        "shop/prices.py": PRICES.replace(".strip()", ""),
        "tests/test_prices.py": TESTS,
        "tests/test_name.py": OTHER_TESTS,
    }
    repo.commit("Start", files)
    repo.commit("Trim a label's name", {"shop/prices.py": PRICES, "tests/test_prices.py": TESTS + FIXED_TEST})
    return repo


def facts_of(task):
    meta = Task.read(task).meta
    return meta[meta["pipeline"]]


def config_of(task):
    return json.loads((task / "tests/config.json").read_text())
