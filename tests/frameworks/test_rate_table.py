"""The README's rate_table, which Keras and optax share."""

import math
import tracemalloc

import numpy as np
import pytest
from readme import load_recipe
from reference import approx_relative, compute_expected_lrs

rate_table = load_recipe("rate_table")


@pytest.mark.parametrize("steps", [100, 1e2, np.ceil(99.5), "1e2", 99.5], ids=repr)
def test_rate_table_accepts_any_steps_type(steps):
    table = rate_table(steps, initial_lr=0.1, min_lr=0.01)
    assert table.tolist() == approx_relative(
        compute_expected_lrs(0.1, 101, T_max=steps, min_lr=0.01)
    )


def test_rate_table_includes_restarts():
    table = rate_table(3000, initial_lr=1e-3, T_max=1000, cycles=3)
    assert table[::500].tolist() == approx_relative([1e-3, 5e-4] * 3 + [0])


def test_rate_table_accepts_T_max_above_steps():
    table = rate_table(5, initial_lr=0.1, T_max=10, cycles=3)
    assert table.tolist() == approx_relative(compute_expected_lrs(0.1, 6, T_max=10))


@pytest.mark.parametrize("kwargs", [{}, {"T_max": 100}], ids=str)
def test_rate_table_rejects_cycles_when_T_max_equals_steps(kwargs):
    with pytest.raises(ValueError, match=r"cycles=3 requires T_max != steps \(100"):
        rate_table(100, initial_lr=0.1, cycles=3, **kwargs)


@pytest.mark.parametrize("steps", [-1, 0, math.inf, math.nan, "banana"])
def test_rate_table_rejects_invalid_steps(steps):
    with pytest.raises(ValueError, match=f"steps must be .* got {steps!r}"):
        rate_table(steps, initial_lr=0.1, T_max=10)


def test_rate_table_peak_memory_is_8_bytes_per_step():
    tracemalloc.start()
    rate_table(50_000, initial_lr=0.1)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes / 50_000 == approx_relative(8, rel=0.05)


@pytest.mark.parametrize("steps", [10**8 + 1, 1e9, 2e12])
def test_rate_table_rejects_steps_above_limit(steps):
    with pytest.raises(ValueError, match=f"steps must be .*<= 1e8, got {int(steps)}"):
        rate_table(steps, initial_lr=0.1)
