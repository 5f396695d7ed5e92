"""Construction and reuse of the README's CosineLR, with each error's suggested fix."""

import math

import pytest
import torch
from readme import find_inline_code
from reference import approx_group_lrs, approx_relative, compute_expected_lrs
from torch.optim.lr_scheduler import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LinearLR,
    SequentialLR,
)
from torch_helpers import create_loader, create_lr_tensor
from training_script import (
    WARMUP_FIX,
    CosineLR,
    TrainingScript,
    create_script_with_group_lrs,
    reset_lrs,
)


@pytest.mark.parametrize(
    ("prefix", "kwargs"),
    [
        ("scheduler = CosineLR(", {"warmup": 5, "min_lr": 1e-4}),
        ("CosineLR(optimizer, 30, min_lr", {"min_lr": 0.001}),
    ],
    ids=["first example", "migration"],
)
def test_readme_call_applies_schedule(recorded_lrs, prefix, kwargs):
    script = create_script_with_group_lrs(0.01)
    namespace = {"total_steps": 30, "warmup_steps": 5, "min_lr": 1e-4, **vars(script)}
    call = find_inline_code(prefix).removeprefix("scheduler = ")
    script.train_with_scheduler(eval(call, {"CosineLR": CosineLR}, namespace), 30)
    expected = compute_expected_lrs(0.01, 30, **kwargs)
    assert recorded_lrs == approx_group_lrs(expected, 1, 0.1)


def test_cosine_lr_uses_group_lrs_without_default_lr(recorded_lrs, group_lr_config):
    create_optimizer, peak_lr, min_lr = group_lr_config
    TrainingScript(
        {"lr": peak_lr / 10}, {"lr": peak_lr}, create_optimizer
    ).train_with_cosine_lr(min_lr=min_lr)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(peak_lr, 20, min_lr=min_lr), 0.1, 1
    )


@pytest.mark.parametrize("value", [0.5, [0.5]], ids=["0-d", "1-d"])
def test_cosine_lr_updates_tensor_lr_in_place(value):
    lr = create_lr_tensor(value)
    TrainingScript({"lr": lr}, {"lr": 0.05}).train_with_cosine_lr(min_lr=0.125)
    assert lr.item() == approx_relative(0.125)


def test_cosine_lr_updates_tensor_lr_from_float_initial_lr():
    lr = create_lr_tensor(0.5)
    TrainingScript({"initial_lr": 0.5}, {}, lr=lr).train_with_cosine_lr(min_lr=0.125)
    assert lr.item() == approx_relative(0.125)


def test_cosine_lr_accepts_non_leaf_tensor_lr(recorded_lrs):
    """deepcopy rejects this tensor, and groups with equal peaks need no copy."""
    lr = torch.tensor(-2.0, requires_grad=True).exp()
    TrainingScript({}, {}, torch.optim.SGD, lr=lr).train_with_cosine_lr()
    expected = compute_expected_lrs(math.exp(-2), 20)
    assert recorded_lrs[::2] == approx_relative(expected, rel=2e-7)


@pytest.mark.parametrize("index", [0, 1])
def test_cosine_lr_rejects_integer_tensor_lr(index):
    optimizer = TrainingScript({}, {}, lr=torch.tensor(1.0)).optimizer
    optimizer.param_groups[index]["lr"] = torch.tensor(1)
    with pytest.raises(ValueError, match=r'"lr" must have a float dtype.*tensor\(1\)'):
        CosineLR(optimizer, 4)


@pytest.mark.parametrize("convert", [int, torch.tensor])
def test_cosine_lr_accepts_integer_valued_lr(recorded_lrs, convert):
    TrainingScript({}, {}, lr=convert(1.0)).train_with_cosine_lr(total_steps=3)
    assert recorded_lrs == approx_group_lrs([1, 0.75, 0.25], 1, 1)


def test_get_last_lr_before_sequential_lr_milestone(recorded_lrs, convert_lr):
    script = create_script_with_group_lrs(convert_lr(0.1))
    cosine_lr = CosineLR(script.optimizer, 10)
    members = [ConstantLR(script.optimizer, 1, 3), cosine_lr]
    scheduler = SequentialLR(script.optimizer, members, [3])
    reported_lrs = []
    for _ in range(13):
        reported_lrs.extend(map(float, cosine_lr.get_last_lr()))
        script.train_with_scheduler(scheduler, 1)
    expected = approx_group_lrs([0.1] * 3 + compute_expected_lrs(0.1, 10), 1, 0.1)
    assert reported_lrs == expected
    assert recorded_lrs == expected


@pytest.mark.parametrize(("batch_count", "step_count"), [(16, 12), (18, 15)])
def test_cosine_lr_spans_run_with_gradient_accumulation(
    recorded_lrs, batch_count, step_count
):
    namespace = {
        "epochs": 3,
        "loader": create_loader(batch_count),
        "accumulation_steps": 4,
    }
    total_steps = eval(
        find_inline_code("epochs * math.ceil"), {"math": math, **namespace}
    )
    script = create_script_with_group_lrs()
    scheduler = CosineLR(script.optimizer, total_steps)
    for _ in range(3):
        for batch_number, batch in enumerate(namespace["loader"], start=1):
            script.model(batch)["loss"].backward()
            if batch_number % 4 == 0 or batch_number == batch_count:
                script.optimizer.step()
                script.optimizer.zero_grad()
                scheduler.step()
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.01, step_count), 1, 0.1
    )


def test_cosine_lr_rejects_preceding_warmup_scheduler(recorded_lrs):
    """The constructor raises before SequentialLR or ChainedScheduler is created."""
    reference, script = create_script_with_group_lrs(), create_script_with_group_lrs()
    optimizer = reference.optimizer
    warmup = LinearLR(optimizer, total_iters=20)
    with pytest.raises(ValueError, match=f"remove that scheduler and {WARMUP_FIX}"):
        CosineLR(optimizer, 80)
    members = [warmup, CosineAnnealingLR(optimizer, 80)]
    reference.train_with_scheduler(SequentialLR(optimizer, members, [20]), 100)
    expected = recorded_lrs.copy()
    recorded_lrs.clear()
    scheduler = CosineLR(script.optimizer, 20 + 80, warmup=20, warmup_lr=0.01 / 3)
    script.train_with_scheduler(scheduler, 100)
    assert recorded_lrs == approx_relative(expected)


def run_first_stage():
    script = create_script_with_group_lrs(0.01)
    script.train_with_cosine_lr()
    return script


def run_lr_range_test():
    script = create_script_with_group_lrs(1e-7)
    script.train_with_scheduler(ExponentialLR(script.optimizer, 10), 6)
    return script


@pytest.mark.parametrize(
    ("run_previous_stage", "old_peak_lr", "peak_lr"),
    [(run_first_stage, 0.01, 1e-4), (run_lr_range_test, 1e-7, 0.01)],
)
@pytest.mark.parametrize("key", ["lr", "initial_lr"])
def test_cosine_lr_reuse_requires_resetting_lr_and_initial_lr(
    recorded_lrs, run_previous_stage, old_peak_lr, peak_lr, key
):
    script = run_previous_stage()
    fix_pattern = 'create a new optimizer, or set both "lr" and "initial_lr"'
    with pytest.raises(ValueError, match=rf"is \[{old_peak_lr}, .*{fix_pattern}"):
        script.train_with_cosine_lr()
    for group in script.optimizer.param_groups:
        group[key] = peak_lr
    with pytest.raises(ValueError, match=fix_pattern):
        script.train_with_cosine_lr()
    reset_lrs(script.optimizer, peak_lr, peak_lr)
    recorded_lrs.clear()
    script.train_with_cosine_lr()
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(peak_lr, 20), 1, 1)


def test_cosine_lr_reuse_preserves_tensor_initial_lr(recorded_lrs):
    script = create_script_with_group_lrs(create_lr_tensor(0.5))
    for _ in range(3):
        script.train_with_cosine_lr(min_lr=0.125)
        for group in script.optimizer.param_groups:
            group["lr"] = group["initial_lr"]
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.5, 20, min_lr=0.125) * 3, 1, 0.1
    )


def test_cosine_lr_rejects_reuse_with_frozen_first_group():
    script = TrainingScript({"lr": 0}, {"lr": 0.01})
    script.train_with_cosine_lr()
    with pytest.raises(
        ValueError, match=r'"initial_lr" is \[0.0, 0.01\] but "lr" is \[0.0, 0.0\]'
    ):
        script.train_with_cosine_lr()


@pytest.mark.parametrize("cycles", [2, 3])
def test_cosine_lr_cycles_require_T_max(recorded_lrs, cycles):
    script, steps = create_script_with_group_lrs(), 100 * cycles
    with pytest.raises(ValueError, match=f"cycles={cycles} requires T_max"):
        CosineLR(script.optimizer, steps, cycles=cycles)
    scheduler = CosineLR(script.optimizer, steps, cycles=cycles, T_max=100)
    for _ in range(steps):
        script.train_step(0)
        scheduler.step()
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.01, 100) * cycles, 1, 0.1
    )


@pytest.mark.parametrize("kwargs", [{}, {"T_max": 100}], ids=str)
@pytest.mark.parametrize(
    ("steps", "error_type"),
    [
        (0, ValueError),
        (math.inf, ValueError),
        ("banana", ValueError),
        (None, TypeError),
    ],
)
def test_cosine_lr_rejects_invalid_steps(steps, error_type, kwargs):
    with pytest.raises(error_type, match=f"^steps must be .*, got {steps!r}"):
        CosineLR(create_script_with_group_lrs().optimizer, steps, **kwargs)


@pytest.mark.parametrize("steps", [20.0, "2e1", torch.tensor(20)], ids=repr)
def test_cosine_lr_accepts_any_steps_type(recorded_lrs, steps):
    script = create_script_with_group_lrs()
    script.train_with_scheduler(CosineLR(script.optimizer, steps), 20)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20), 1, 0.1)
