"""Fixtures of the trainer's tests."""

import pytest

from butfor.statistics import shift


@pytest.fixture
def quick_drift(monkeypatch):
    monkeypatch.setattr(shift, "MOST_ROWS", 200)
