"""Reference learning rates, computed independently of lr_at, and their matchers."""

import math
from fractions import Fraction

import pytest

from cosine_decay import CosineDecayScheduler


def approx_relative(expected, rel=1e-12):
    # pytest's default absolute tolerance would hide errors in small values.
    return pytest.approx(expected, rel=rel, abs=0)


def iterate_cycles(schedule):
    """Yield (cycle_start, cycle_length) of each cycle as exact fractions."""
    cycle_start, cycle_length = (
        Fraction(schedule.warmup),
        Fraction(schedule.T_max - schedule.warmup),
    )
    cycle_index = 0
    while cycle_index < schedule.cycles:
        yield cycle_start, cycle_length
        cycle_start += cycle_length
        cycle_length *= Fraction(str(schedule.T_mult))
        cycle_index += 1


def compute_expected_lr(schedule, step):
    """Iterate to the cycle, then use the half-angle form to avoid cancellation."""
    step = Fraction(step)
    if step < schedule.warmup:
        progress = step / schedule.warmup
        return (1 - progress) * schedule.warmup_lr + progress * schedule.initial_lr
    for cycle_index, (cycle_start, cycle_length) in enumerate(iterate_cycles(schedule)):
        if step < cycle_start + cycle_length:
            remaining = 1 - (step - cycle_start) / cycle_length
            amplitude = (
                schedule.initial_lr - schedule.min_lr
            ) * schedule.peak_mult**cycle_index
            return schedule.min_lr + amplitude * math.sin(remaining * math.pi / 2) ** 2
    return schedule.min_lr


def compute_expected_lrs(peak_lr, total_steps, **kwargs):
    """Return the learning rate at each step of a run."""
    schedule = CosineDecayScheduler(peak_lr, **{"T_max": total_steps, **kwargs})
    return [compute_expected_lr(schedule, step) for step in range(total_steps)]


def approx_group_lrs(lrs, *scales):
    """Match the recorded learning rates of param groups with these multipliers."""
    return approx_relative([scale * lr for lr in lrs for scale in scales])
