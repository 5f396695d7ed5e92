"""Param groups of the README's CosineLR share an "lr" tensor only at equal peaks."""

import pytest
import torch
from reference import approx_group_lrs, compute_expected_lrs
from torch_helpers import create_lr_tensor, run_steps
from training_script import CosineLR, TrainingScript

EXPECTED_LRS = compute_expected_lrs(0.1, 20)[6:]


def create_optimizer(*group_options, **options):
    groups = [{"params": [torch.zeros(1)], **group} for group in group_options]
    return torch.optim.SGD(groups, **options)


@pytest.mark.parametrize(
    ("scales", "tensor_indices"),
    [
        ((0.1, 1), [0, 1]),
        ((1, 1), [0, 0]),
        ((1, 0.1, 1), [0, 1, 0]),
        ((0.1, 1, 1), [0, 1, 1]),
    ],
    ids=str,
)
def test_start_step_gives_each_peak_lr_one_tensor(
    recorded_lrs, convert_lr, scales, tensor_indices
):
    original = create_optimizer(*[{}] * len(scales), lr=create_lr_tensor(0.1))
    run_steps(CosineLR(original, 20), 6)
    recorded_lrs.clear()

    optimizer = create_optimizer(*({"lr": convert_lr(0.1 * scale)} for scale in scales))
    scheduler = CosineLR(optimizer, 20)
    optimizer.load_state_dict(original.state_dict())
    loaded_lr = optimizer.param_groups[0]["lr"]
    scheduler.step(6)
    run_steps(scheduler, 14)
    assert recorded_lrs == approx_group_lrs(EXPECTED_LRS, *scales)
    tensor_ids = [id(group["lr"]) for group in optimizer.param_groups]
    assert tensor_ids[0] == id(loaded_lr)
    assert list(map(tensor_ids.index, tensor_ids)) == tensor_indices


def test_load_state_dict_separates_shared_tensor(recorded_lrs):
    """0.6.2 could save a shared tensor with different base_lrs."""
    original, resumed = (
        TrainingScript({"lr": 0.01}, {"lr": 0.1}),
        TrainingScript({"lr": 0.01}, {"lr": 0.1}),
    )
    original.train_with_cosine_lr(stop_step=6)
    checkpoint = original.save_checkpoint()
    shared_lr = create_lr_tensor(checkpoint["scheduler"]["_last_lr"][1])
    for group in checkpoint["optimizer"]["param_groups"]:
        group["lr"] = shared_lr
    checkpoint["scheduler"]["_last_lr"] = [shared_lr.clone(), shared_lr.clone()]
    recorded_lrs.clear()
    resumed.train_with_cosine_lr(checkpoint)
    assert recorded_lrs == approx_group_lrs(EXPECTED_LRS, 0.1, 1)


def test_last_epoch_separates_shared_tensor(recorded_lrs):
    optimizer = create_optimizer(
        {"initial_lr": 0.01}, {"initial_lr": 0.1}, lr=create_lr_tensor(0.1)
    )
    run_steps(CosineLR(optimizer, 20, last_epoch=5), 14)
    assert recorded_lrs == approx_group_lrs(EXPECTED_LRS, 0.1, 1)
