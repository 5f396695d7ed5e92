"""The README's CosineLR.step with an integer-valued or a fractional epoch."""

import math

import numpy as np
import pytest
import torch
from reference import approx_group_lrs, approx_relative, compute_expected_lrs
from torch_helpers import TensorReadRecorder, create_lr_tensor
from training_script import CosineLR, TrainingScript, create_script_with_scheduler

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EPOCH_WARNING = r"The epoch parameter in `scheduler.step\(\)`"


def test_integer_epoch_applies_without_warning(recorded_lrs, convert_lr):
    script = create_script_with_scheduler(6, convert_lr(0.1))
    script.train_step(0)
    for epoch in (4, 2, 0):
        script.scheduler.step(epoch)
        script.train_step(0)
    assert recorded_lrs == approx_group_lrs([0.1, 0.025, 0.075, 0.1], 1, 0.1)


@pytest.mark.parametrize("convert_loss", [float, np.float32, torch.tensor])
def test_validation_loss_as_epoch_warns(convert_loss):
    """Left over from ReduceLROnPlateau, this call holds "lr" near the peak."""
    script = TrainingScript({}, {}, torch.optim.SGD, lr=0.1)
    scheduler = CosineLR(script.optimizer, 10)
    for loss in (0.23, 0.21, 0.2):
        script.train_step(0)
        with pytest.warns(UserWarning, match=EPOCH_WARNING):
            scheduler.step(convert_loss(loss))


@pytest.mark.parametrize("convert_epoch", [float, np.float64, torch.tensor])
def test_fractional_epoch_warns_and_resumes_without_warning(
    recorded_lrs, convert_lr, convert_epoch
):
    original = create_script_with_scheduler(6, convert_lr(0.1))
    original.train_step(0)
    with pytest.warns(UserWarning, match=EPOCH_WARNING):
        original.scheduler.step(convert_epoch(1.5))
    original.train_step(0)
    resumed = create_script_with_scheduler(3, convert_lr(0.1)).resume_from(original)
    resumed.train_with_scheduler(resumed.scheduler, 2)
    expected = [0.1, 0.05 + 0.05 * math.sqrt(0.5), 0.05, 0.05 - 0.025 * math.sqrt(3)]
    assert recorded_lrs == approx_group_lrs(expected, 1, 0.1)


@pytest.mark.parametrize(
    "epoch", [6.0, "6", np.int64(6), torch.tensor(6), torch.tensor(6.0)], ids=repr
)
def test_integer_valued_epoch_is_stored_as_int(recorded_lrs, epoch):
    original = create_script_with_scheduler(20)
    original.scheduler.step(epoch)
    original.train_with_scheduler(original.scheduler, 4)
    resumed = create_script_with_scheduler(20).resume_from(original)
    resumed.train_with_scheduler(resumed.scheduler, 10)
    assert type(resumed.scheduler.last_epoch) is int
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 20)[6:], 1, 0.1)


def test_step_does_not_increment_adam_step_counter(recorded_lrs):
    original, resumed = (
        create_script_with_scheduler(20),
        create_script_with_scheduler(20),
    )
    original.train_with_scheduler(original.scheduler, 6)
    resumed.optimizer.load_state_dict(original.save_checkpoint()["optimizer"])
    adam_state = resumed.optimizer.state[resumed.model.weight]
    resumed.scheduler.step(adam_state["step"])
    resumed.train_with_scheduler(resumed.scheduler, 14)
    assert adam_state["step"] == 20
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 20), 1, 0.1)


def test_epoch_does_not_read_tensor_lr():
    script = create_script_with_scheduler(10, create_lr_tensor(0.1))
    with TensorReadRecorder() as recorder:
        script.scheduler.step(5)
    assert recorder.read_count == 0
    assert script.optimizer.param_groups[0]["lr"].item() == approx_relative(0.05)
