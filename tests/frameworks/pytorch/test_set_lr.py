"""The README's set_lr and its training loop."""

import pytest
import torch
from readme import find_inline_code
from reference import approx_group_lrs, approx_relative, compute_expected_lrs
from timm.models import VisionTransformer
from timm.optim import create_optimizer_v2
from torch.distributed import checkpoint as distributed_checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch_helpers import Model, TensorReadRecorder, create_lr_tensor
from training_script import (
    TrainingScript,
    create_script_with_group_lrs,
    create_script_with_lr_scales,
    set_lr,
)

from cosine_decay import CosineDecayScheduler


def test_set_lr_resume_matches_torch_cosine(torch_cosine_weights):
    original = create_script_with_lr_scales()
    original.train_with_set_lr(0.01, stop_step=15)
    resumed = create_script_with_lr_scales().resume_from(original)
    resumed.train_with_set_lr(0.01, start_step=15)
    assert resumed.model.get_weights() == torch_cosine_weights


def test_set_lr_applies_readme_param_groups(recorded_lrs):
    namespace = {"backbone": Model().parameters(), "head": Model().parameters()}
    script = create_script_with_lr_scales()
    script.optimizer = torch.optim.SGD(eval(find_inline_code('[{"params"'), namespace))
    script.train_with_set_lr(0.01, min_lr=1e-3)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.01, 20, min_lr=1e-3), 0.1, 1
    )


def test_set_lr_applies_zero_lr_at_start_of_warmup(recorded_lrs, convert_lr):
    script = TrainingScript({}, {}, lr=convert_lr(0.1))
    schedule = CosineDecayScheduler(0.1, 4, warmup=2)
    for step in range(5):
        set_lr(script.optimizer, schedule.lr_at(step))
        script.train_step(step)
    assert recorded_lrs == approx_group_lrs([0, 0.05, 0.1, 0.05, 0], 1, 1)


@pytest.mark.parametrize("scale", [0, 0.1, 10])
def test_set_lr_applies_lr_scale_to_min_lr(recorded_lrs, convert_lr, scale):
    script = TrainingScript(
        {"lr": convert_lr(0.01), "lr_scale": scale}, {"lr_scale": 1}
    )
    script.train_with_set_lr(0.01, min_lr=1e-3)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.01, 20, min_lr=1e-3), scale, 1
    )


def test_set_lr_works_without_default_lr(recorded_lrs, group_lr_config):
    create_optimizer, peak_lr, min_lr = group_lr_config
    TrainingScript(
        {"lr": peak_lr}, {"lr": peak_lr}, create_optimizer
    ).train_with_set_lr(peak_lr, min_lr=min_lr)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(peak_lr, 20, min_lr=min_lr), 1, 1
    )


def test_set_lr_rejects_unequal_lrs_without_writing():
    script = create_script_with_group_lrs()
    with pytest.raises(ValueError, match=r"\(0.01, None\), \(0.001, None\).*lr_scale"):
        script.train_with_set_lr(0.5)
    assert [group["lr"] for group in script.optimizer.param_groups] == [0.01, 0.001]


@pytest.mark.parametrize(
    ("peak_lr", "total_steps"), [(1e-4, 20), (0.01, 35), (0.05, 17)]
)
def test_set_lr_resumes_with_new_peak_lr_or_total_steps(
    recorded_lrs, peak_lr, total_steps
):
    original = create_script_with_lr_scales()
    original.train_with_set_lr(0.01, stop_step=15)
    recorded_lrs.clear()
    create_script_with_lr_scales().resume_from(original).train_with_set_lr(
        peak_lr, 15, total_steps=total_steps
    )
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(peak_lr, total_steps)[15:], 1, 0.1
    )


def test_set_lr_resumes_with_new_default_lr(recorded_lrs):
    original = TrainingScript({"lr": 0.1}, {"lr": 0.1})
    original.train_with_set_lr(0.1, stop_step=15)
    TrainingScript({"lr": 0.1}, {"lr": 0.1}, lr=0.1).resume_from(
        original
    ).train_with_set_lr(0.1, 15)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 20), 1, 1)


def test_set_lr_resumes_from_manual_schedule(recorded_lrs):
    original = TrainingScript({}, {}, lr=0.01)
    original.train_with_manual_schedule(0.01, stop_step=15)
    recorded_lrs.clear()
    TrainingScript({}, {}, lr=0.01).resume_from(original).train_with_set_lr(
        0.01, start_step=15
    )
    assert recorded_lrs[0] == approx_relative(1.46e-3, rel=0.005)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20)[15:], 1, 1)


def test_set_lr_requires_lr_scale_after_checkpoint_without_it(torch_cosine_weights):
    original = create_script_with_group_lrs()
    original.train_with_torch_cosine(stop_step=15)
    resumed = create_script_with_lr_scales().resume_from(original)
    with pytest.raises(ValueError, match="lr_scale"):
        resumed.train_with_set_lr(0.01, start_step=15)
    resumed.optimizer.param_groups[0]["lr_scale"] = 1
    resumed.optimizer.param_groups[1]["lr_scale"] = 0.1
    resumed.train_with_set_lr(0.01, start_step=15)
    assert resumed.model.get_weights() == torch_cosine_weights


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_set_lr_resumes_from_distributed_checkpoint(torch_cosine_weights, recorded_lrs):
    def get_state_dicts(script):
        model, optimizer = get_state_dict(script.model, script.optimizer)
        return {"model_state_dict": model, "optim_state_dict": optimizer}

    original, resumed = create_script_with_lr_scales(), create_script_with_lr_scales()
    original.train_with_set_lr(0.01, stop_step=15)
    distributed_checkpoint.save(get_state_dicts(original), checkpoint_id="run")
    loaded = get_state_dicts(resumed)
    distributed_checkpoint.load(loaded, checkpoint_id="run")
    set_state_dict(resumed.model, resumed.optimizer, **loaded)
    recorded_lrs.clear()
    resumed.train_with_set_lr(0.01, start_step=15)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20)[15:], 1, 0.1)
    assert resumed.model.get_weights() == torch_cosine_weights


def add_group_at_step_15(**options):
    script = create_script_with_lr_scales()
    script.train_with_set_lr(0.01, stop_step=15)
    script.optimizer.add_param_group({"params": Model().parameters(), **options})
    script.train_with_set_lr(0.01, start_step=15)


@pytest.mark.parametrize("scale", [1, 0.5])
def test_set_lr_accepts_added_group_with_lr_scale(recorded_lrs, scale):
    add_group_at_step_15(lr_scale=scale)
    assert recorded_lrs[30:] == approx_group_lrs(
        compute_expected_lrs(0.01, 20)[15:], 1, 0.1, scale
    )


@pytest.mark.parametrize("options", [{}, {"lr": 1e-5}], ids=str)
def test_set_lr_rejects_added_group_without_lr_scale(options):
    with pytest.raises(ValueError, match=r"lr_scale.*multiplier, which may exceed 1"):
        add_group_at_step_15(**options)


def test_set_lr_rejects_per_group_lr_mixed_with_timm_layer_decay():
    model = VisionTransformer(16, embed_dim=4, depth=3, num_heads=1)
    optimizer = create_optimizer_v2(model, "adamw", lr=1e-4, layer_decay=0.75)
    optimizer.add_param_group({"params": Model().parameters(), "lr": 1e-3})
    with pytest.raises(ValueError, match=r'\(0.001, None\).*set_lr overwrites "lr"'):
        set_lr(optimizer, 1e-4)
    optimizer.param_groups[-1]["lr_scale"] = 10
    set_lr(optimizer, 1e-4)
    lrs = {group["lr"] for group in optimizer.param_groups}
    expected = [1e-4 * 0.75**depth for depth in (4, 3, 2, 1, 0)] + [1e-3]
    assert sorted(lrs) == approx_relative(expected)


def test_set_lr_resumes_checkpoint_with_partial_lr_scale(torch_cosine_weights):
    """Follow the changelog's upgrade step."""
    original = create_script_with_lr_scales()
    original.train_with_set_lr(0.01, stop_step=15)
    del original.optimizer.param_groups[0]["lr_scale"]
    resumed = create_script_with_lr_scales().resume_from(original)
    with pytest.raises(ValueError, match=r'every group an "lr_scale".*after loading'):
        resumed.train_with_set_lr(0.01, start_step=15)
    for group in resumed.optimizer.param_groups:
        group.setdefault("lr_scale", 1)
    resumed.train_with_set_lr(0.01, start_step=15)
    assert resumed.model.get_weights() == torch_cosine_weights


@pytest.mark.parametrize("is_shared", [True, False])
def test_set_lr_updates_tensor_lr_in_place(is_shared):
    first_lr = torch.tensor(0.01)
    second_lr = first_lr if is_shared else first_lr.clone()
    TrainingScript({"lr": first_lr}, {"lr": second_lr}).train_with_set_lr(
        0.01, min_lr=0.001
    )
    assert [first_lr.item(), second_lr.item()] == approx_relative(
        [0.001055] * 2, rel=5e-4
    )


def test_set_lr_rejects_integer_tensor_lr():
    optimizer = TrainingScript({}, {}, lr=torch.tensor(0)).optimizer
    with pytest.raises(ValueError, match=r'"lr" must have a float dtype.*tensor\(0\)'):
        set_lr(optimizer, 0.01)


@pytest.mark.parametrize("is_resumed", [False, True])
def test_set_lr_rejects_shared_tensor_with_different_lr_scales(
    recorded_lrs, is_resumed
):
    script = TrainingScript(
        {"lr_scale": 1}, {"lr_scale": 0.1}, lr=create_lr_tensor(0.01)
    )
    if is_resumed:  # Loading restores the shared tensor, which undoes an earlier clone.
        checkpoint = script.save_checkpoint()
        script.optimizer.param_groups[0]["lr"] = create_lr_tensor(0.01)
        script.optimizer.load_state_dict(checkpoint["optimizer"])
    with pytest.raises(
        ValueError, match=r'"lr_scale": 1 and 0.1. After any load.*clone\(\)'
    ) as exc_info:
        script.train_with_set_lr(0.01)
    for group in script.optimizer.param_groups:
        exec(str(exc_info.value).split(": ")[-1], {"group": group})
    script.train_with_set_lr(0.01)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20), 1, 0.1)


def test_set_lr_does_not_read_shared_or_scaled_tensors():
    shared = TrainingScript({}, {}, lr=create_lr_tensor(0.01))
    scaled = TrainingScript(
        *({"lr": create_lr_tensor(0.01), "lr_scale": scale} for scale in (1, 0.1))
    )
    with TensorReadRecorder() as recorder:
        set_lr(shared.optimizer, 0.5)
        set_lr(scaled.optimizer, 0.5)
        assert recorder.read_count == 0
        assert scaled.optimizer.param_groups[1]["lr"].item() == approx_relative(0.05)
        assert recorder.read_count == 1
