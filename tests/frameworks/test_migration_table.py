"""The README's migration table, compared at each step with the installed peers.

Two peer arguments have no equivalent: optax's exponent, and num_cycles of
transformers' get_cosine_schedule_with_warmup, which counts full cosine periods.
"""

import math

import keras
import optax
import pytest
import timm.scheduler
import torch
from readme import find_table_row
from reference import approx_relative
from torch.optim import lr_scheduler
from transformers import optimization

from cosine_decay import CosineDecayScheduler

PEAK_LR, MIN_LR, WARMUP_LR = 3e-4, 3e-5, 1e-5
PEER_ARGUMENTS = {
    **dict.fromkeys(["lr", "peak_value", "warmup_target"], PEAK_LR),
    **dict.fromkeys(["init_value", "initial_learning_rate"], PEAK_LR),
    **dict.fromkeys(["eta_min", "min_lr", "end_value", "lr_min"], MIN_LR),
    **dict.fromkeys(["T_max", "T_0", "num_training_steps", "t_initial"], 50),
    **dict.fromkeys(["decay_steps", "first_decay_steps"], 50),
    **dict.fromkeys(
        ["total_iters", "num_warmup_steps", "warmup_steps", "warmup_t"], 10
    ),
    **dict.fromkeys(["T_mult", "t_mul"], 2),
    "warmup_lr_init": WARMUP_LR,
    "start_factor": 0.25,
    "num_cycles": 3,
    "alpha": 0.1,
    "m_mul": 0.8,
}
FLOAT64_TOLERANCE = 1e-15
KERAS_PREFIX = "CosineDecay(initial_learning_rate, decay_steps, alpha"


def evaluate_row(module, prefix, **overrides):
    """Return (peer, schedule) for the row whose peer call starts with prefix."""
    _, peer_call, arguments = find_table_row(f"`{prefix}")
    namespace = {**vars(module), **PEER_ARGUMENTS, **overrides, "math": math}
    namespace["CosineDecayScheduler"] = CosineDecayScheduler
    schedule = eval(f"CosineDecayScheduler({arguments})", namespace)
    return eval(peer_call, namespace), schedule


def create_optimizer():
    return torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=PEAK_LR)


def compute_peer_and_schedule_lrs(module, name, steps):
    optimizer = create_optimizer()
    peer, schedule = evaluate_row(module, f"{name}(", optimizer=optimizer)
    lrs = []
    for _ in range(steps):
        lrs.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        peer.step()
    return lrs, [schedule.lr_at(step) for step in range(steps)]


@pytest.mark.parametrize(
    ("module", "name", "end_step"),
    [
        (lr_scheduler, "CosineAnnealingLR", 50),
        (lr_scheduler, "SequentialLR", 60),
        (optimization, "get_cosine_schedule_with_warmup", 50),
        (optimization, "get_cosine_with_min_lr_schedule_with_warmup", 50),
    ],
)
def test_migration_matches_until_peer_increases_after_T_max(module, name, end_step):
    peer_lrs, schedule_lrs = compute_peer_and_schedule_lrs(module, name, 70)
    assert peer_lrs[: end_step + 1] == approx_relative(
        schedule_lrs[: end_step + 1], rel=FLOAT64_TOLERANCE
    )
    assert (
        peer_lrs[-1]
        > peer_lrs[end_step]
        == approx_relative(schedule_lrs[-1], rel=FLOAT64_TOLERANCE)
    )


def test_migration_matches_torch_warm_restarts():
    peer_lrs, schedule_lrs = compute_peer_and_schedule_lrs(
        lr_scheduler, "CosineAnnealingWarmRestarts", 800
    )
    assert peer_lrs == approx_relative(schedule_lrs, rel=FLOAT64_TOLERANCE)


def test_migration_matches_transformers_hard_restarts():
    name = "get_cosine_with_hard_restarts_schedule_with_warmup"
    peer_lrs, schedule_lrs = compute_peer_and_schedule_lrs(optimization, name, 70)
    assert peer_lrs == approx_relative(schedule_lrs)


def record_timm_lrs(steps, **options):
    optimizer = create_optimizer()
    peer, schedule = evaluate_row(
        timm.scheduler, "CosineLRScheduler(", optimizer=optimizer
    )
    vars(peer).update(options)
    lrs = []
    for step in steps:
        peer.step(step)
        lrs.append(optimizer.param_groups[0]["lr"])
    return lrs, schedule


def test_migration_matches_timm():
    peer_lrs, schedule = record_timm_lrs(range(80))
    assert peer_lrs == approx_relative(
        [schedule.lr_at(step) for step in range(80)], rel=FLOAT64_TOLERANCE
    )


def test_timm_warmup_without_prefix_ends_below_peak_lr():
    assert max(record_timm_lrs(range(80), warmup_prefix=False)[0]) < 0.95 * PEAK_LR
    assert record_timm_lrs([0], warmup_prefix=False, warmup_t=0)[0] == [PEAK_LR]


@pytest.mark.parametrize(
    ("module", "prefix", "start_lr", "tolerance"),
    [
        (optax, "cosine_decay_schedule(", PEAK_LR, 5e-7),
        # optax's warmup subtracts from the peak, which loses precision at step 0.
        (optax, "warmup_cosine_decay_schedule(", WARMUP_LR, 2e-6),
        (keras.optimizers.schedules, f"{KERAS_PREFIX})", PEAK_LR, 5e-7),
        (keras.optimizers.schedules, f"{KERAS_PREFIX}, warmup", WARMUP_LR, 5e-7),
        (keras.optimizers.schedules, "CosineDecayRestarts(", PEAK_LR, 5e-7),
    ],
)
def test_migration_matches_float32_peers(module, prefix, start_lr, tolerance):
    peer, schedule = evaluate_row(
        module, prefix, init_value=start_lr, initial_learning_rate=start_lr
    )
    peer_lrs = [float(peer(step)) for step in range(200)]
    assert peer_lrs == approx_relative(
        [schedule.lr_at(step) for step in range(200)], rel=tolerance
    )
