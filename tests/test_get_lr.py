"""get_lr at the boundaries, at the midpoint, and in a worked example."""

import pytest
from reference import approx_relative

from cosine_decay import CosineDecayScheduler


def test_get_lr_boundaries():
    schedule = CosineDecayScheduler(initial_lr=0.1, T_max=100, min_lr=0.001)
    assert schedule.get_lr(0) == schedule.lr_at(0) == 0.1
    assert schedule.get_lr(100) == schedule.lr_at(100) == 0.001


def test_get_lr_midpoint():
    schedule = CosineDecayScheduler(initial_lr=0.1, T_max=100, min_lr=0.001)
    assert schedule.get_lr(50) == 0.0505
    assert schedule.lr_at(50) == approx_relative(0.0505)


@pytest.mark.filterwarnings("ignore:get_lr rounds")
@pytest.mark.parametrize(
    ("epoch", "rounded", "unrounded"),
    [
        (0, 0.0003, 3e-4),
        (250, 0.0003, 2.6046e-4),
        (500, 0.0002, 1.65e-4),
        (750, 0.0001, 6.9541e-5),
        (1000, 0.0, 3e-5),
    ],
)
def test_get_lr_worked_example(epoch, rounded, unrounded):
    schedule = CosineDecayScheduler(initial_lr=3e-4, T_max=1000, min_lr=3e-5)
    assert schedule.get_lr(epoch) == rounded
    assert schedule.lr_at(epoch) == approx_relative(unrounded, rel=1e-5)


def test_get_lr_is_not_clamped_to_min_lr_in_warmup():
    schedule = CosineDecayScheduler(0.1, 100, 0.05, warmup=10)
    assert [schedule.get_lr(epoch) for epoch in (0, 2)] == [0, 0.02]


def test_get_lr_does_not_truncate_fractional_epoch():
    assert CosineDecayScheduler(0.1, 5).get_lr(2.5) == 0.05
