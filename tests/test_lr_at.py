"""lr_at and factor_at at known steps of the decay, the warmup and the restarts."""

import math
from fractions import Fraction
from itertools import accumulate

import pytest
from reference import approx_relative, compute_expected_lr

from cosine_decay import CosineDecayScheduler

EXAMPLE = CosineDecayScheduler(3e-4, 1000, 3e-5)


def test_lr_at_boundaries_are_exact():
    schedule = CosineDecayScheduler(0.01, 100, 0.001)
    assert [schedule.lr_at(step) for step in (0, 1e-9, 100)] == [0.01, 0.01, 0.001]


def test_lr_at_midpoint_of_odd_T_max():
    assert CosineDecayScheduler(0.5, 7, 0.1).lr_at(3.5) == approx_relative(0.3)


@pytest.mark.parametrize("step", [1000.5, 1001, 2000, 10**18, 1e308])
def test_lr_at_equals_min_lr_after_T_max(step):
    assert EXAMPLE.lr_at(step) == 3e-5


def test_factor_at_equals_lr_over_initial_lr():
    factors = [EXAMPLE.factor_at(step) for step in (0, 500, 1000)]
    assert factors == approx_relative([1, 0.55, 0.1])


def test_factor_at_is_not_rounded():
    expected = 0.1 + 0.9 * (2 + math.sqrt(2)) / 4  # cos(pi / 4) is sqrt(2) / 2.
    assert EXAMPLE.factor_at(250) == approx_relative(expected)


def test_factor_at_is_not_clamped_to_min_lr_in_warmup():
    schedule = CosineDecayScheduler(0.1, 100, 0.05, warmup=10)
    assert [schedule.factor_at(step) for step in (0, 2)] == approx_relative([0, 0.2])


def test_lr_at_is_symmetric_about_midpoint():
    for step in range(501):
        assert EXAMPLE.lr_at(step) + EXAMPLE.lr_at(1000 - step) == approx_relative(
            3.3e-4
        )


def test_lr_at_derivative_is_sine():
    for step in range(1, 1000):
        derivative = (EXAMPLE.lr_at(step + 0.01) - EXAMPLE.lr_at(step - 0.01)) / 0.02
        expected = -2.7e-4 * math.pi / 2000 * math.sin(step * math.pi / 1000)
        assert derivative == approx_relative(expected, rel=1e-7)


def test_lr_at_is_flat_at_endpoints_and_steepest_at_midpoint():
    decrements = [EXAMPLE.lr_at(step) - EXAMPLE.lr_at(step + 1) for step in range(1000)]
    assert decrements.index(max(decrements)) in (499, 500)
    assert max(decrements[0], decrements[-1]) < max(decrements) / 500


def test_lr_at_exceeds_threshold_for_more_steps_than_linear_decay():
    cosine_step_count = sum(EXAMPLE.lr_at(step) > 2.6e-4 for step in range(1000))
    linear_step_count = sum(3e-4 - 2.7e-7 * step > 2.6e-4 for step in range(1000))
    assert cosine_step_count / linear_step_count == approx_relative(1.7, rel=0.01)


def test_lr_at_warmup_is_linear_and_included_in_T_max():
    schedule = CosineDecayScheduler(0.5, 110, 0.2, warmup=10, warmup_lr=0.1)
    assert [schedule.lr_at(step) for step in (0, 10, 110)] == [0.1, 0.5, 0.2]
    assert [schedule.lr_at(step) for step in (2.5, 5, 60)] == approx_relative(
        [0.2, 0.3, 0.35]
    )


def test_lr_at_restarts_apply_T_mult_and_peak_mult():
    schedule = CosineDecayScheduler(
        0.9, 14, 0.1, warmup=4, cycles=3, T_mult=2, peak_mult=0.5
    )
    assert [schedule.lr_at(step) for step in (4, 14, 34)] == approx_relative(
        [0.9, 0.5, 0.3]
    )
    assert [schedule.lr_at(step) for step in (9, 24, 54)] == approx_relative(
        [0.5, 0.3, 0.2]
    )
    assert [schedule.lr_at(step) for step in (74, 75, 10**18)] == [0.1] * 3


def assert_restarts_at(schedule, step):
    assert schedule.lr_at(step) == schedule.initial_lr, (schedule, step)
    assert schedule.lr_at(step - 0.25) < 0.2 * schedule.initial_lr, (schedule, step)


@pytest.mark.parametrize(
    ("T_max", "warmup", "T_mult", "step"),
    [
        (10, 0, 3, 1210),
        (10, 0, 10, 1110),
        (10, 0, 2, 81910),
        (10, 0, 1, 10**12),
        (10, 0, 1.1, 21),
        (10, 0, 1.1, 33.1),
        (90, 0, 7 / 3, 790),
        (110, 100, 1.1, 133.1),
        (0.07 * 100, 0, 1, 7),
        (10**6 + 10, 10**6, 1.1, 10**6 + 33.1),
    ],
)
def test_lr_at_restarts_at_exact_step(T_max, warmup, T_mult, step):
    schedule = CosineDecayScheduler(
        1, T_max, warmup=warmup, cycles=math.inf, T_mult=T_mult
    )
    assert_restarts_at(schedule, step)


@pytest.mark.parametrize(
    "T_mult",
    [1, "1.001", "1.1", "1.2", "4/3", "1.5", "1.7", 2, "7/3", "2.5", 3, 7, 10],
)
@pytest.mark.parametrize("cycle_length", [1, 3, 10, 90, 1000, 3**15, 10**9])
@pytest.mark.parametrize("warmup", [0, 1000])
def test_lr_at_first_70_restarts_are_exact_up_to_1e12(warmup, cycle_length, T_mult):
    T_mult = Fraction(T_mult)
    schedule = CosineDecayScheduler(
        0.1, warmup + cycle_length, 0.001, warmup=warmup, cycles=math.inf, T_mult=T_mult
    )
    for cycle_start in accumulate(
        cycle_length * T_mult**cycle_index for cycle_index in range(70)
    ):
        if warmup + cycle_start <= 10**12:
            assert_restarts_at(schedule, warmup + cycle_start)


@pytest.mark.parametrize("warmup", [0, 7, 500, 10**6])
@pytest.mark.parametrize("decay_steps", [100, 1000, 1234, 99_990, 9 * 10**11])
def test_lr_at_equal_cycles_restart_and_end_exactly(warmup, decay_steps):
    for cycles in range(2, 40):
        T_max = warmup + decay_steps / cycles
        schedule = CosineDecayScheduler(0.1, T_max, 0.001, warmup=warmup, cycles=cycles)
        for cycle_index in range(1, cycles):
            assert_restarts_at(
                schedule, warmup + Fraction(decay_steps * cycle_index, cycles)
            )
        assert schedule.lr_at(warmup + decay_steps) == 0.001


@pytest.mark.parametrize("peak_mult", [1, math.nextafter(1, 0)])
def test_lr_at_restart_does_not_exceed_initial_lr(peak_mult):
    schedule = CosineDecayScheduler(0.01, 100, 0.001, cycles=3, peak_mult=peak_mult)
    for step in (100, 100 + 1e-9, 200):
        assert 0.01 * (1 - 1e-15) < schedule.lr_at(step) <= 0.01


def test_lr_at_supports_fractional_T_max_and_warmup():
    schedule = CosineDecayScheduler(0.5, 10.75, 0.1, warmup=2.5)
    assert [schedule.lr_at(step) for step in (2.5, 10.75, 11)] == [0.5, 0.1, 0.1]
    assert [schedule.lr_at(step) for step in (2, 5.25, 8)] == approx_relative(
        [0.4, 0.4, 0.2]
    )


def test_lr_at_does_not_round_cycle_boundaries():
    schedule = CosineDecayScheduler(
        1, 5, cycles=3, T_mult=1.5
    )  # Restarts at 5 and 12.5.
    assert schedule.lr_at(12) < 0.02
    assert schedule.lr_at(12.5) == 1
    assert schedule.lr_at(13) == approx_relative(math.cos(math.pi / 45) ** 2)


def test_lr_at_restarts_exactly_with_T_mult_near_one():
    """log(1 + x) in place of log1p(x) would delay this restart."""
    assert CosineDecayScheduler(0.1, 10, cycles=3, T_mult=1.0001).lr_at(20.001) == 0.1


def test_lr_at_matches_reference_after_1000_cycles():
    schedule = CosineDecayScheduler(0.1, 10, 0.01, cycles=math.inf, T_mult=1.01)
    assert schedule.lr_at(30_000_000) == approx_relative(
        compute_expected_lr(schedule, 30_000_000), rel=1e-9
    )


def test_lr_at_ends_after_1e9_cycles():
    schedule = CosineDecayScheduler(0.1, 10, 0.01, cycles=10**9, T_mult=1 + 1e-9)
    end_step = 10 * (math.e - 1) * 1e9  # (1 + 1/n) ** n is e, within 1e-7 here.
    assert max(schedule.lr_at(end_step * 0.9999 + step) for step in range(30)) > 0.099
    assert {schedule.lr_at(end_step * 1.0001 + step) for step in range(30)} == {0.01}
