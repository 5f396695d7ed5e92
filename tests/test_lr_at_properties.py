"""The precision guarantees of lr_at, over seeded random schedules."""

import math
import random
from dataclasses import replace
from itertools import islice

import pytest
from reference import approx_relative, compute_expected_lr, iterate_cycles

from cosine_decay import CosineDecayScheduler


@pytest.fixture
def rng():
    return random.Random(0)


def generate_schedules(rng, restarts=True):
    for _ in range(400):
        peak_lr = 10 ** rng.uniform(-8, 1)
        T_max = int(10 ** rng.uniform(0, 9))
        kwargs = {
            "min_lr": peak_lr * rng.choice([0, 0.1, rng.random(), 1]),
            "warmup": rng.choice([0, rng.randrange(T_max)]),
            "warmup_lr": peak_lr * rng.choice([0, rng.random(), 1]),
        }
        if rng.random() < 0.3:
            T_max += rng.random()
            kwargs["warmup"] *= 1 + 0.5 / T_max
        if restarts and rng.random() < 0.7:
            kwargs["cycles"] = rng.choice([2, 5, math.inf])
            kwargs["T_mult"] = rng.choice([1, 1.1, 2, 3, rng.uniform(1, 3)])
            kwargs["peak_mult"] = rng.choice([1, rng.uniform(0.1, 1)])
        yield CosineDecayScheduler(peak_lr, T_max, **kwargs)


def test_lr_at_matches_reference(rng):
    for schedule in generate_schedules(rng):
        for cycle_count in (1, 1, 3, 30):
            step = rng.uniform(
                0, schedule.warmup + cycle_count * (schedule.T_max - schedule.warmup)
            )
            assert schedule.lr_at(step) == approx_relative(
                compute_expected_lr(schedule, step), rel=1e-8
            )


def test_lr_at_single_cycle_error_is_below_1e_15_of_peak(rng):
    for schedule in generate_schedules(rng, restarts=False):
        for step in (
            rng.randrange(int(schedule.T_max)),
            schedule.warmup + 1,
            schedule.T_max - 1,
        ):
            assert (
                abs(schedule.lr_at(step) - compute_expected_lr(schedule, step))
                < 1e-15 * schedule.initial_lr
            )


def test_lr_at_endpoints_are_exact(rng):
    for schedule in generate_schedules(rng):
        assert schedule.lr_at(0) == (
            schedule.warmup_lr if schedule.warmup else schedule.initial_lr
        )
        assert schedule.lr_at(schedule.warmup) == schedule.initial_lr
        assert schedule.factor_at(schedule.warmup) == 1
        if schedule.cycles < math.inf:
            *_, (cycle_start, cycle_length) = iterate_cycles(schedule)
            assert (
                schedule.lr_at(cycle_start + cycle_length)
                == schedule.lr_at(3 * (cycle_start + cycle_length))
                == schedule.min_lr
            )


def test_lr_at_restart_equals_initial_lr(rng):
    for schedule in generate_schedules(rng, restarts=False):
        assert replace(schedule, cycles=2).lr_at(schedule.T_max) == schedule.initial_lr


def test_lr_at_cycle_is_non_increasing_and_bounded(rng):
    for schedule in generate_schedules(rng):
        for cycle_start, cycle_length in islice(iterate_cycles(schedule), 5):
            first_step = math.ceil(cycle_start)
            last_step = max(first_step, math.ceil(cycle_start + cycle_length) - 1)
            steps = [first_step, min(first_step + 1e-6, last_step), last_step]
            steps += [rng.uniform(first_step, last_step) for _ in range(8)]
            lrs = [
                schedule.initial_lr,
                *map(schedule.lr_at, sorted(steps)),
                schedule.min_lr,
            ]
            assert lrs == sorted(lrs, reverse=True)


def test_lr_at_warmup_is_non_decreasing_and_bounded(rng):
    for schedule in generate_schedules(rng):
        steps = [rng.uniform(0, schedule.warmup) for _ in range(8)]
        steps.append(math.nextafter(schedule.warmup, 0))
        lrs = [
            schedule.warmup_lr,
            *map(schedule.lr_at, sorted(steps)),
            schedule.initial_lr,
        ]
        assert lrs == sorted(lrs)
