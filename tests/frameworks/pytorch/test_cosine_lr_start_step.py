"""Resuming the README's CosineLR without its state dict."""

from functools import partial

import pytest
import torch
from readme import find_inline_code
from reference import approx_group_lrs, approx_relative, compute_expected_lrs
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch_helpers import assign_lr, create_lr_tensor
from training_script import (
    CosineLR,
    TrainingScript,
    create_script_with_group_lrs,
    create_script_with_scheduler,
    prepare_resume,
)

# step(start_step) must emit neither torch's deprecation nor its call-order warning.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RESUME_FIX = (
    r"load CosineLR's state too, or call scheduler.step\(start_step\) after loading, "
    "with the number of completed steps"
)


def apply_start_step(scheduler, start_step):
    """Run the README's call, which the error message also suggests."""
    code = find_inline_code("scheduler.step(start_step")
    eval(code, {"scheduler": scheduler, "start_step": start_step})


def train_with_cosine_lr(script):
    script.train_with_cosine_lr(total_steps=10, stop_step=6)


def train_without_last_scheduler_step(script):
    script.train_with_cosine_lr(total_steps=10, stop_step=5)
    script.train_step(5)


def train_with_set_lr(script):
    script.train_with_set_lr(0.1, total_steps=10, stop_step=6)


def train_with_torch_cosine(script):
    script.train_with_scheduler(CosineAnnealingLR(script.optimizer, 10), 6)


@pytest.mark.parametrize(
    "train_original",
    [
        train_with_cosine_lr,
        train_without_last_scheduler_step,
        train_with_set_lr,
        train_with_torch_cosine,
    ],
)
@pytest.mark.parametrize("keys", [["model", "optimizer"], ["model"]], ids="+".join)
@pytest.mark.parametrize(("peak_lr", "first_lr"), [(0.1, 0.0794), (0.05, 0.0397)])
def test_step_resumes_at_start_step(
    recorded_lrs, convert_lr, train_original, keys, peak_lr, first_lr
):
    original = TrainingScript({}, {}, torch.optim.SGD, lr=convert_lr(0.1))
    train_original(original)
    checkpoint = original.save_checkpoint()
    recorded_lrs.clear()

    resumed = TrainingScript({}, {}, torch.optim.SGD, lr=convert_lr(peak_lr))
    scheduler = CosineLR(resumed.optimizer, 20)
    for key in keys:
        getattr(resumed, key).load_state_dict(checkpoint[key])
    apply_start_step(scheduler, 6)
    resumed.train_with_scheduler(scheduler, 14)
    assert recorded_lrs[0] == approx_relative(first_lr, rel=1e-3)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(peak_lr, 20)[6:], 1, 1)


def test_checkpoint_saved_after_new_peak_lr_resumes(recorded_lrs, convert_lr):
    original = create_script_with_group_lrs(convert_lr(0.1))
    train_with_cosine_lr(original)
    recorded_lrs.clear()
    script = create_script_with_scheduler(20, convert_lr(0.05))
    script.optimizer.load_state_dict(original.save_checkpoint()["optimizer"])
    apply_start_step(script.scheduler, 6)
    script.train_with_scheduler(script.scheduler, 4)
    resumed = create_script_with_group_lrs(convert_lr(0.05))
    resumed.train_with_cosine_lr(script.save_checkpoint())
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.05, 20)[6:], 1, 0.1)


@pytest.mark.parametrize("keys", [["model", "optimizer"], ["model"]], ids="+".join)
@pytest.mark.parametrize("peak_lr", [0.05, 0.2])
def test_start_step_replaces_load_with_rejected_base_lrs(
    recorded_lrs, convert_lr, keys, peak_lr
):
    *_, checkpoint = prepare_resume(convert_lr, steps=10)
    recorded_lrs.clear()

    def create_loaded_script():
        script = create_script_with_scheduler(10, convert_lr(peak_lr))
        for key in keys:
            getattr(script, key).load_state_dict(checkpoint[key])
        return script

    fix_pattern = r"own loop, replace this load with scheduler.step\(start_step\)$"
    with pytest.raises(ValueError, match=f"^base_lrs differ.*{fix_pattern}"):
        create_loaded_script().scheduler.load_state_dict(checkpoint["scheduler"])
    script = create_loaded_script()
    apply_start_step(script.scheduler, 7)
    script.train_with_scheduler(script.scheduler, 3)
    expected = compute_expected_lrs(peak_lr, 10)[7:]
    assert recorded_lrs == approx_group_lrs(expected, 1, 0.1)


def test_optimizer_state_alone_requires_start_step(recorded_lrs, convert_lr):
    """This is also the changelog's upgrade step for a replay of step()."""
    script, scheduler, checkpoint = prepare_resume(convert_lr, steps=10)
    script.optimizer.load_state_dict(checkpoint["optimizer"])
    with pytest.raises(ValueError, match=f"expected 0.1, got 0.0206.*{RESUME_FIX}"):
        scheduler.step()
    apply_start_step(scheduler, 7)
    script.train_with_scheduler(scheduler, 3)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 10), 1, 0.1)


def test_optimizer_state_alone_restarts_finished_run_with_warmup(
    recorded_lrs, convert_lr
):
    """The saved "lr" and step 0's are both 0, so the load is undetectable."""
    original, resumed = (
        create_script_with_group_lrs(convert_lr(0.1)),
        create_script_with_group_lrs(convert_lr(0.1)),
    )
    original.train_with_scheduler(CosineLR(original.optimizer, 10, warmup=2), 10)
    recorded_lrs.clear()
    scheduler = CosineLR(resumed.optimizer, 20, warmup=2)
    resumed.resume_from(original).train_with_scheduler(scheduler, 10)
    expected = compute_expected_lrs(0.1, 20, warmup=2)[:10]
    assert recorded_lrs == approx_group_lrs(expected, 1, 0.1)


def test_step_rejects_start_step_before_optimizer_load(recorded_lrs, convert_lr):
    *_, checkpoint = prepare_resume(convert_lr, steps=10)
    script = create_script_with_group_lrs(convert_lr(0.05))
    scheduler = CosineLR(script.optimizer, 10)
    apply_start_step(scheduler, 7)
    script.optimizer.load_state_dict(checkpoint["optimizer"])
    with pytest.raises(ValueError, match=f"expected 0.0103.*got 0.0206.*{RESUME_FIX}"):
        script.train_with_scheduler(scheduler, 1)
    recorded_lrs.clear()
    apply_start_step(scheduler, 7)
    script.train_with_scheduler(scheduler, 3)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.05, 10)[7:], 1, 0.1)


def test_new_peak_lr_must_be_set_in_optimizer_constructor(recorded_lrs, convert_lr):
    script, scheduler, checkpoint = prepare_resume(convert_lr, steps=10)
    script.optimizer.load_state_dict(checkpoint["optimizer"])
    assign_lr(script.optimizer, 0.05)
    with pytest.raises(ValueError, match="set it in the optimizer's constructor"):
        script.train_with_scheduler(scheduler, 1)
    recorded_lrs.clear()
    script = TrainingScript({}, {}, lr=convert_lr(0.05))
    scheduler = CosineLR(script.optimizer, 10)
    script.optimizer.load_state_dict(checkpoint["optimizer"])
    apply_start_step(scheduler, 7)
    script.train_with_scheduler(scheduler, 3)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.05, 10)[7:], 1, 1)


def test_start_step_resumes_after_manual_warmup(recorded_lrs):
    """Follow the changelog's upgrade step. The saved last_epoch omits the warmup."""
    original, resumed = TrainingScript({}, {}, lr=0.1), TrainingScript({}, {}, lr=0.1)
    for step, lr in enumerate([0, 0.025, 0.05, 0.075]):
        assign_lr(original.optimizer, lr)
        original.train_step(step)
    assign_lr(original.optimizer, 0.1)
    original.train_with_cosine_lr(total_steps=16, stop_step=2)

    scheduler = CosineLR(resumed.optimizer, 20, warmup=4)
    resumed.optimizer.load_state_dict(original.save_checkpoint()["optimizer"])
    apply_start_step(scheduler, 6)
    resumed.train_with_scheduler(scheduler, 14)
    expected = compute_expected_lrs(0.1, 20, warmup=4)
    assert recorded_lrs == approx_group_lrs(expected, 1, 1)


def test_resume_by_assigning_last_epoch(recorded_lrs, convert_lr):
    script, scheduler, checkpoint = prepare_resume(convert_lr, steps=10)
    script.optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.last_epoch = 7
    script.train_with_scheduler(scheduler, 3)
    assert recorded_lrs[14:18:2] == approx_relative([0.0206, 0.00955], rel=1e-3)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 10), 1, 0.1)


def test_last_epoch_resumes_at_saved_initial_lr(recorded_lrs, convert_lr):
    original, resumed = (
        create_script_with_group_lrs(convert_lr(0.01)),
        create_script_with_group_lrs(convert_lr(0.5)),
    )
    original.train_with_cosine_lr(min_lr=1e-3, stop_step=8)
    resumed.optimizer.load_state_dict(original.save_checkpoint()["optimizer"])
    resumed.train_with_cosine_lr(CosineLR=partial(CosineLR, last_epoch=7), min_lr=1e-3)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.01, 20, min_lr=1e-3), 1, 0.1
    )


def test_last_epoch_is_keyword_only():
    namespace = {"CosineLR": CosineLR, **vars(create_script_with_group_lrs())}
    with pytest.raises(TypeError, match="positional"):
        eval(find_inline_code("CosineLR(optimizer, 30, 0"), namespace)


def test_last_epoch_handles_lr_aliased_to_initial_lr(recorded_lrs):
    original, resumed = (
        create_script_with_group_lrs(create_lr_tensor(0.05)),
        create_script_with_group_lrs(create_lr_tensor(0.05)),
    )
    for group in original.optimizer.param_groups:
        group.setdefault("initial_lr", group["lr"])
    original.train_with_cosine_lr(
        CosineLR=partial(CosineLR, last_epoch=4), stop_step=10
    )
    resumed.optimizer.load_state_dict(original.save_checkpoint()["optimizer"])
    resumed.train_with_cosine_lr(CosineLR=partial(CosineLR, last_epoch=9))
    assert recorded_lrs[10] == approx_relative(0.025)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.05, 20)[5:], 1, 0.1)


def test_state_of_torch_cosine_requires_start_step(recorded_lrs):
    original = create_script_with_group_lrs(0.1)
    original.scheduler = CosineAnnealingLR(original.optimizer, 10)
    original.train_with_scheduler(original.scheduler, 6)
    resumed = create_script_with_scheduler(10)
    with pytest.raises(KeyError, match="lr_lambdas"):
        resumed.resume_from(original)
    apply_start_step(resumed.scheduler, 6)
    resumed.train_with_scheduler(resumed.scheduler, 4)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 10), 1, 0.1)
