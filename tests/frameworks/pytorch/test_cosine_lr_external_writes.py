"""CosineLR.step raises after other code modifies the optimizer's param groups."""

import pytest
import torch
from reference import approx_group_lrs, approx_relative, compute_expected_lrs
from torch.optim.lr_scheduler import ChainedScheduler, LinearLR, ReduceLROnPlateau
from torch_helpers import (
    Model,
    TensorReadRecorder,
    assign_lr,
    create_lr_tensor,
    run_steps,
)
from training_script import (
    WARMUP_FIX,
    CosineLR,
    TrainingScript,
    create_script_with_group_lrs,
)


def test_step_rejects_chained_warmup(convert_lr):
    script = create_script_with_group_lrs(convert_lr(0.1))
    cosine_lr = CosineLR(script.optimizer, 10)
    warmup = LinearLR(script.optimizer, 0.1, total_iters=4)
    message = f"expected 0.1, got 0.01.*remove that code and {WARMUP_FIX}"
    with pytest.raises(ValueError, match=message):
        script.train_with_scheduler(ChainedScheduler([cosine_lr, warmup]), 1)


def test_step_rejects_manual_warmup(recorded_lrs):
    """Follow the changelog's upgrade step."""
    script = TrainingScript({}, {}, lr=0.1)
    scheduler = CosineLR(script.optimizer, 10)
    assign_lr(script.optimizer, 0.025)
    with pytest.raises(ValueError, match=WARMUP_FIX):
        script.train_with_scheduler(scheduler, 1)
    recorded_lrs.clear()
    script = TrainingScript({}, {}, lr=0.1)
    scheduler = CosineLR(script.optimizer, 10, warmup=3, warmup_lr=0.025)
    script.train_with_scheduler(scheduler, 10)
    assert recorded_lrs == approx_group_lrs(
        [0.025, 0.05, 0.075, *compute_expected_lrs(0.1, 7)], 1, 1
    )


@pytest.mark.parametrize(
    ("convert", "lr", "warmup_steps", "rel"),
    [(float, 0.02, 99, 1e-12), (torch.tensor, 1e-3, 1000, 3e-6)],
    ids=["float", "float32 tensor"],
)
def test_step_accepts_per_batch_warmup_in_first_epoch(
    recorded_lrs, convert, lr, warmup_steps, rel
):
    """As in torchvision's detection reference. LinearLR ends with a rounding error."""
    peak_lr = float(convert(lr))
    optimizer = torch.optim.SGD(Model().parameters(), lr=convert(lr))
    scheduler = CosineLR(optimizer, 10)
    warmup = LinearLR(optimizer, 1e-3, total_iters=warmup_steps)
    run_steps(warmup, warmup_steps)
    recorded_lrs.clear()
    run_steps(scheduler, 10)
    assert recorded_lrs[0] != peak_lr
    assert recorded_lrs == approx_relative(compute_expected_lrs(peak_lr, 10), rel=rel)


@pytest.mark.parametrize("peak_lr", [1e-12, 0.02, 10])
def test_step_accepts_lr_rounded_to_float32(recorded_lrs, peak_lr):
    script = TrainingScript({}, {}, lr=peak_lr)
    scheduler = CosineLR(script.optimizer, 10)
    for step in range(10):
        script.train_step(step)
        for group in script.optimizer.param_groups:
            group["lr"] = torch.tensor(group["lr"], dtype=torch.float32).item()
        scheduler.step()
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(peak_lr, 10), 1, 1)


@pytest.mark.parametrize("peak_lr", [1e-30, 1e-12, 0.02, 10])
@pytest.mark.parametrize("relative_change", [-1e-3, 1e-3, 2e-4])
def test_step_rejects_change_above_tolerance(convert_lr, peak_lr, relative_change):
    script = create_script_with_group_lrs(convert_lr(peak_lr))
    scheduler = CosineLR(script.optimizer, 10)
    script.optimizer.param_groups[1]["lr"] *= 1 + relative_change
    with pytest.raises(ValueError, match="param group 1 was modified"):
        script.train_with_scheduler(scheduler, 1)


def test_step_rejects_float_change_above_1e_6():
    script = create_script_with_group_lrs()
    scheduler = CosineLR(script.optimizer, 10)
    script.optimizer.param_groups[0]["lr"] *= 1 + 2e-6
    with pytest.raises(ValueError, match="param group 0 was modified"):
        script.train_with_scheduler(scheduler, 1)


def test_step_rejects_reduce_lr_on_plateau():
    script = create_script_with_group_lrs(0.1)
    scheduler = CosineLR(script.optimizer, 10)
    plateau = ReduceLROnPlateau(script.optimizer, factor=0.5, patience=0)
    plateau.step(1.0)
    script.train_with_scheduler(scheduler, 5)
    plateau.step(2.0)
    message = r"expected 0.05, got 0.025.*replace CosineLR with set_lr"
    with pytest.raises(ValueError, match=message):
        scheduler.step()


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("assigned_lr", [1e-3, 0])
def test_step_rejects_assigned_lr(convert_lr, index, assigned_lr):
    script = TrainingScript({"lr": convert_lr(0.1)}, {"lr": 0.1})
    scheduler = CosineLR(script.optimizer, 10)
    script.train_with_scheduler(scheduler, 5)
    script.optimizer.param_groups[index]["lr"] = assigned_lr
    message = f"param group {index} .* expected 0.05, got {assigned_lr}"
    with pytest.raises(ValueError, match=message):
        scheduler.step()
    assert scheduler.last_epoch == 5


def test_step_with_epoch_overwrites_assigned_lr(convert_lr):
    optimizer = create_script_with_group_lrs(convert_lr(0.1)).optimizer
    scheduler = CosineLR(optimizer, 10)
    optimizer.param_groups[0]["lr"] *= 0.1
    scheduler.step(5)
    assert float(optimizer.param_groups[0]["lr"]) == approx_relative(0.05)


@pytest.mark.parametrize("step_count", [0, 5])
def test_step_rejects_added_param_group(convert_lr, step_count):
    script = create_script_with_group_lrs(convert_lr(0.1))
    scheduler = CosineLR(script.optimizer, 10)
    script.train_with_scheduler(scheduler, step_count)
    script.optimizer.add_param_group({"params": Model().parameters()})
    with pytest.raises(ValueError, match=r"3 param groups.*created with 2.*set_lr"):
        scheduler.step()


def test_step_reads_tensor_lr_only_once(convert_lr):
    lr = create_lr_tensor(0.1)
    script = TrainingScript({"lr": convert_lr(0.1)}, {"lr": lr})
    scheduler = CosineLR(script.optimizer, 10)
    script.train_step(0)
    with TensorReadRecorder() as first_step:
        scheduler.step()
    with TensorReadRecorder() as later_steps:
        for _ in range(4):
            scheduler.step()
    assert first_step.read_count > later_steps.read_count == 0
    assert lr.item() == approx_relative(0.05)
