"""CosineLR rejects an "lr_scale" other than 1, and its suggested fix works."""

from functools import partial

import pytest
from reference import approx_group_lrs, compute_expected_lrs
from timm.models import VisionTransformer
from timm.optim import create_optimizer_v2
from timm.scheduler import CosineLRScheduler
from torch.optim import AdamW
from training_script import (
    CosineLR,
    TrainingScript,
    create_0_3_scheduler,
    create_script_with_lr_scales,
)

ERROR_PATTERN = r'"lr_scale".*Multiply "lr" and any "initial_lr" by it.*delete the key'


def run_suggested_fix(optimizer, **options):
    """Execute the last line of the error message."""
    with pytest.raises(ValueError, match=ERROR_PATTERN) as exc_info:
        CosineLR(optimizer, 20, **options)
    exec(str(exc_info.value).splitlines()[-1], {"optimizer": optimizer})


def test_cosine_lr_rejects_timm_layer_decay(recorded_lrs, convert_lr):
    model = VisionTransformer(16, embed_dim=4, depth=3, num_heads=1)
    optimizer = create_optimizer_v2(model, "adamw", convert_lr(0.01), layer_decay=0.75)
    with pytest.raises(ValueError, match=r'"lr_scale".* 0\.5625, .*0\.75, .*1\.0\]'):
        CosineLR(optimizer, 20)
    scales = [group["lr_scale"] for group in optimizer.param_groups]
    run_suggested_fix(optimizer)
    scheduler = CosineLR(optimizer, 20)
    for _ in range(20):
        optimizer.step()
        scheduler.step()
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20), *scales)


def test_cosine_lr_treats_missing_lr_scale_as_one(recorded_lrs):
    script = TrainingScript({}, {"lr_scale": 0.1})
    run_suggested_fix(script.optimizer)
    script.train_with_cosine_lr()
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(1e-3, 20), 1, 0.1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"lr": 0.01}, {"lr": 0.001, "lr_scale": 0.1}),
        ({"lr": 0.01, "lr_scale": 10}, {"lr": 0.001, "lr_scale": 1}),
        ({"lr": 0.01, "lr_scale": 0.1}, {"lr": 0.001}),
        ({"lr": 0.01}, {"lr": 0, "lr_scale": 0}),
    ],
    ids=["below 1", "above 1", "unapplied", "frozen"],
)
def test_cosine_lr_resumes_after_deleting_lr_scale(recorded_lrs, first, second):
    """Follow the changelog's upgrade step."""
    original, resumed = TrainingScript(first, second), TrainingScript(first, second)
    original.train_with_cosine_lr(CosineLR=create_0_3_scheduler, stop_step=15)
    with pytest.raises(ValueError, match="unless already done"):
        resumed.train_with_cosine_lr(original.save_checkpoint())
    for group in resumed.optimizer.param_groups:
        group.pop("lr_scale", None)
    resumed.train_with_cosine_lr(original.save_checkpoint())
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.01, 20), 1, second["lr"] / 0.01
    )


def test_cosine_lr_accepts_lr_scale_of_one(recorded_lrs):
    first, second = (TrainingScript({}, {"lr_scale": 1.0}, lr=0.01) for _ in range(2))
    first.train_with_cosine_lr(stop_step=15)
    second.train_with_cosine_lr(first.save_checkpoint())
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20), 1, 1)


def test_cosine_lr_rejects_lr_scale_mixed_with_per_group_lr(recorded_lrs, convert_lr):
    script = TrainingScript(
        {"lr_scale": 0.1}, {"lr": convert_lr(1e-3)}, lr=convert_lr(1e-4)
    )
    run_suggested_fix(script.optimizer)
    script.train_with_cosine_lr()
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(1e-3, 20), 0.01, 1)


def test_cosine_lr_rejects_lr_scale_of_single_group(recorded_lrs):
    script = TrainingScript({}, {})
    script.optimizer = AdamW([{"params": script.model.parameters(), "lr_scale": 0.5}])
    run_suggested_fix(script.optimizer)
    script.train_with_cosine_lr()
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(1e-3, 20), 0.5)


def test_last_epoch_rejects_lr_scale_after_timm_scheduler(recorded_lrs):
    script = create_script_with_lr_scales()
    CosineLRScheduler(script.optimizer, 20).step(8)
    run_suggested_fix(script.optimizer, last_epoch=7)
    script.train_with_cosine_lr(CosineLR=partial(CosineLR, last_epoch=7))
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(1e-3, 20)[8:], 1, 0.1)


@pytest.mark.parametrize("last_epoch", [-1, 14])
def test_cosine_lr_resumes_checkpoint_with_unapplied_lr_scale(recorded_lrs, last_epoch):
    """Follow the changelog's upgrade step."""
    first, second = create_script_with_lr_scales(), create_script_with_lr_scales()
    first.train_with_cosine_lr(CosineLR=create_0_3_scheduler, stop_step=15)
    checkpoint = first.save_checkpoint()
    if last_epoch != -1:
        second.optimizer.load_state_dict(checkpoint["optimizer"])
        checkpoint = None
    create_scheduler = partial(CosineLR, last_epoch=last_epoch)
    with pytest.raises(ValueError, match=ERROR_PATTERN):
        second.train_with_cosine_lr(checkpoint, CosineLR=create_scheduler)
    del second.optimizer.param_groups[1]["lr_scale"]
    second.train_with_cosine_lr(checkpoint, CosineLR=create_scheduler)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(1e-3, 20), 1, 1)
