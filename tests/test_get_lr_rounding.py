"""get_lr rounds to 4 decimal places, and warns if that precision is insufficient."""

import linecache
import math
import warnings
from dataclasses import dataclass
from itertools import product

import pytest

from cosine_decay import CosineDecayScheduler


@dataclass(frozen=True)
class SchedulerWithApiKey(CosineDecayScheduler):
    api_key: str = "secret"


def record_warnings(*schedules, action="always", epochs=range(1000)):
    with warnings.catch_warnings(record=True) as recorded_warnings:
        warnings.simplefilter(action)
        for schedule, epoch in product(schedules, epochs):
            schedule.get_lr(epoch)
    return recorded_warnings


@pytest.mark.filterwarnings("ignore:get_lr rounds")
def test_get_lr_equals_rounded_formula_including_ties():
    peak_lrs = (1.0, 0.1, 0.05, 0.01, 0.005, 0.001, 3e-4)
    T_max_values = (*range(1, 61), 90, 100, 300, 1000)
    for peak_lr, min_lr, T_max in product(
        peak_lrs, (0, 1e-5, 1e-4, 2e-4), T_max_values
    ):
        schedule = CosineDecayScheduler(peak_lr, T_max, min_lr)
        for step in range(T_max + 1):
            expected = min_lr + 0.5 * (peak_lr - min_lr) * (
                1 + math.cos(step * math.pi / T_max)
            )
            assert schedule.get_lr(step) == round(expected, 4), (schedule, step)


@pytest.mark.parametrize(
    "schedule",
    [
        CosineDecayScheduler(2e-5, 100),
        CosineDecayScheduler(0.0049, 100),
        *(
            CosineDecayScheduler(0.1, 100, min_lr)
            for min_lr in (4e-5, 5e-5, 6e-5, 2.5e-4)
        ),
        CosineDecayScheduler(0.1, 100, 0.00325),  # Rounding changes min_lr by 1.5%.
        CosineDecayScheduler(0.01, 100, cycles=3, peak_mult=0.6),  # Last peak: 0.0036.
        CosineDecayScheduler(0.1, 100, 5e-5, cycles=math.inf),
        CosineDecayScheduler(0.01, 100, cycles=10, peak_mult=0.5),
        CosineDecayScheduler(0.01, 100, 0.003, cycles=3, peak_mult=0.5),  # 0.00475.
        CosineDecayScheduler(0.1, 100, 1e-4, cycles=math.inf, peak_mult=0.5),
    ],
)
def test_get_lr_warns_once_at_call_site(schedule):
    [warning] = record_warnings(schedule, action="default")
    assert warning.category is RuntimeWarning
    assert "get_lr(epoch)" in linecache.getline(warning.filename, warning.lineno)
    assert str(warning.message).startswith(
        "get_lr rounds"
    )  # Filters match this prefix.
    assert "lr_at" in str(warning.message)


def test_get_lr_warns_for_each_initial_lr_and_min_lr():
    lr_pairs = [(1e-3, 0.0), (2e-5, 0.0), (2e-5, 1e-6)]
    sweep = [CosineDecayScheduler(peak_lr, 100, min_lr) for peak_lr, min_lr in lr_pairs]
    recorded_warnings = record_warnings(*sweep, action="default")
    for (peak_lr, min_lr), warning in zip(lr_pairs, recorded_warnings, strict=True):
        assert f"initial_lr={peak_lr} and min_lr={min_lr};" in str(warning.message)


def test_get_lr_warns_once_across_T_max_values():
    sweep = [CosineDecayScheduler(2e-5, T_max) for T_max in range(1, 1001)]
    assert len(record_warnings(*sweep, action="default", epochs=[0])) == 1


def test_get_lr_warning_ignores_subclass_fields():
    [warning] = record_warnings(SchedulerWithApiKey(2e-5, 100), action="default")
    assert "secret" not in str(warning.message)


def test_get_lr_does_not_warn_for_large_lr():
    assert record_warnings(CosineDecayScheduler(0.1, 100, 5e-5), epochs=[25]) == []


def test_get_lr_warning_threshold_is_0_005():
    schedule = CosineDecayScheduler(0.1, 100, 5e-5)
    assert record_warnings(schedule, epochs=[85]) == []  # lr is 0.005497.
    assert len(record_warnings(schedule, epochs=[86])) == 1  # lr is 0.004806.


def test_get_lr_warns_at_imprecise_min_lr():
    with pytest.warns(RuntimeWarning):
        assert CosineDecayScheduler(0.1, 100, 5e-5).get_lr(100) == 1e-4


@pytest.mark.parametrize(
    "schedule",
    [
        CosineDecayScheduler(0.005, 100),
        *(
            CosineDecayScheduler(0.1, 100, min_lr)
            for min_lr in (0, 1e-4, 0.1 * 0.003, 0.00331)
        ),
        CosineDecayScheduler(0.1, 100, 0.00333),  # Rounding changes min_lr by 0.9%.
        CosineDecayScheduler(0.1, 500, warmup=100, cycles=math.inf),
        CosineDecayScheduler(0.1, 100, cycles=5, peak_mult=0.5),
        CosineDecayScheduler(0.1, 100, 0.01, cycles=math.inf, peak_mult=0.5),
        CosineDecayScheduler(0.01, 100, 0.003, cycles=3, peak_mult=0.6),
    ],
)
def test_get_lr_does_not_warn_with_sufficient_precision(schedule):
    assert record_warnings(schedule) == []


def test_get_lr_does_not_warn_when_rounding_is_exact():
    assert record_warnings(CosineDecayScheduler(3e-4, 1, 1e-4)) == []


def test_get_lr_rounds_when_warning():
    with pytest.warns(RuntimeWarning):
        assert CosineDecayScheduler(2e-5, 100).get_lr(epoch=0) == 0.0
