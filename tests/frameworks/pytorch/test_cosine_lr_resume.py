"""Resuming the README's CosineLR from its state dict or a pickle."""

import ast
import pickle
import re
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
import torch
from readme import find_code_block
from reference import approx_group_lrs, approx_relative, compute_expected_lrs
from torch.optim.lr_scheduler import ConstantLR, ExponentialLR, SequentialLR
from torch_helpers import OtherDeviceTensor, create_lr_tensor, run_steps
from training_script import (
    CosineLR,
    TrainingScript,
    create_0_3_scheduler,
    create_script_with_group_lrs,
    move_lrs_to_device,
    prepare_resume,
    reset_lrs,
)

# A stored format that every release must load. Never regenerate it.
SAVED_BY_0_4 = {
    "base_lrs": [0.01, 0.001],
    "last_epoch": 15,
    "_step_count": 16,
    "_is_initial": False,
    "_get_lr_called_within_step": False,
    "_last_lr": [0.0014644660940672626, 0.00014644660940672628],
    "lr_lambdas": [{}, {}],
}


@pytest.mark.parametrize("create_original", [CosineLR, create_0_3_scheduler])
def test_resume_matches_torch_cosine(torch_cosine_weights, create_original):
    original, resumed = create_script_with_group_lrs(), create_script_with_group_lrs()
    original.train_with_cosine_lr(CosineLR=create_original, stop_step=15)
    resumed.train_with_cosine_lr(original.save_checkpoint())
    assert resumed.model.get_weights() == torch_cosine_weights


def test_resume_from_0_4_state_dict(torch_cosine_weights):
    original, resumed = create_script_with_group_lrs(), create_script_with_group_lrs()
    original.train_with_torch_cosine(stop_step=15)
    saved_lrs = SAVED_BY_0_4["_last_lr"]
    for group, lr in zip(original.optimizer.param_groups, saved_lrs, strict=True):
        group["lr"] = lr
    resumed.train_with_cosine_lr(
        {**original.save_checkpoint(), "scheduler": SAVED_BY_0_4}
    )
    assert resumed.model.get_weights() == torch_cosine_weights


def test_state_dict_keys_match_0_4():
    assert (
        CosineLR(create_script_with_group_lrs().optimizer, 20).state_dict().keys()
        == SAVED_BY_0_4.keys()
    )


@pytest.mark.parametrize(
    ("saved_steps", "start_step", "steps", "first_lr"),
    [(10, 10, 20, 0.05), (100, 18, 20, 0.00245), (20, 15, 35, 0.0611)],
)
def test_resume_with_new_steps_applies_from_first_step(
    recorded_lrs, convert_lr, saved_steps, start_step, steps, first_lr
):
    original = create_script_with_group_lrs(convert_lr(0.1))
    original.train_with_cosine_lr(total_steps=saved_steps, stop_step=start_step)
    recorded_lrs.clear()
    create_script_with_group_lrs(convert_lr(0.1)).train_with_cosine_lr(
        original.save_checkpoint(), total_steps=steps
    )
    assert recorded_lrs[0] == approx_relative(first_lr, rel=2e-3)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.1, steps)[start_step:], 1, 0.1
    )


def test_resume_with_new_steps_accepts_lr_converted_between_loads(recorded_lrs):
    """The README's torch.as_tensor line rounds "lr" to float32."""
    original = TrainingScript({}, {}, lr=0.1)
    original.train_with_cosine_lr(total_steps=10, stop_step=9)
    checkpoint = original.save_checkpoint()
    recorded_lrs.clear()
    resumed = TrainingScript({}, {}, lr=0.1)
    scheduler = CosineLR(resumed.optimizer, 20)
    resumed.optimizer.load_state_dict(checkpoint["optimizer"])
    move_lrs_to_device(resumed.optimizer, "cpu")
    scheduler.load_state_dict(checkpoint["scheduler"])
    resumed.train_with_scheduler(scheduler, 11)
    assert recorded_lrs[0] == approx_relative(0.0578, rel=1e-3)
    expected = compute_expected_lrs(0.1, 20)[9:]
    assert recorded_lrs[::2] == approx_relative(expected, rel=2e-7)


def test_resume_from_scheduler_state_alone(recorded_lrs, convert_lr):
    script, scheduler, checkpoint = prepare_resume(convert_lr, steps=10)
    scheduler.load_state_dict(checkpoint["scheduler"])
    script.train_with_scheduler(scheduler, 3)
    assert recorded_lrs[14] == approx_relative(0.0206, rel=1e-3)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 10), 1, 0.1)


def test_second_load_of_scheduler_state_alone_rolls_back(recorded_lrs, convert_lr):
    script, scheduler, checkpoint = prepare_resume(convert_lr, steps=10)
    initial_state = scheduler.state_dict()
    scheduler.load_state_dict(checkpoint["scheduler"])
    scheduler.load_state_dict(initial_state)
    recorded_lrs.clear()
    script.train_with_scheduler(scheduler, 10)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 10), 1, 0.1)


@pytest.mark.filterwarnings("error")
def test_get_last_lr_after_resume_reports_current_schedule():
    _, scheduler, checkpoint = prepare_resume(float, steps=14)
    scheduler.load_state_dict(checkpoint["scheduler"])
    assert scheduler.get_last_lr() == approx_relative([0.05, 0.005])


def test_resume_loads_scheduler_before_optimizer(recorded_lrs, convert_lr):
    """DeepSpeed loads in this order, so the saved "lr" applies for one step."""
    script, scheduler, checkpoint = prepare_resume(convert_lr, steps=20)
    scheduler.load_state_dict(checkpoint["scheduler"])
    script.optimizer.load_state_dict(checkpoint["optimizer"])
    script.train_with_scheduler(scheduler, 13)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.1, 10)[:8] + compute_expected_lrs(0.1, 20)[8:], 1, 0.1
    )


@pytest.mark.parametrize("start_step", [0, 7, 9, 10, 13])
@pytest.mark.parametrize(
    ("create_second", "second_lrs"),
    [
        (partial(ExponentialLR, gamma=0.5), [0.1 * 0.5**step for step in range(10)]),
        (partial(ConstantLR, factor=1), [0.1] * 10),
        (partial(CosineLR, steps=10), compute_expected_lrs(0.1, 10)),
    ],
    ids=["ExponentialLR", "ConstantLR", "CosineLR"],
)
def test_resume_inside_sequential_lr(
    recorded_lrs, convert_lr, start_step, create_second, second_lrs
):
    """At the milestone, "lr" also equals that of a newly created CosineLR."""
    original, resumed = (
        create_script_with_group_lrs(convert_lr(0.1)),
        create_script_with_group_lrs(convert_lr(0.1)),
    )
    for script in (original, resumed):
        members = [CosineLR(script.optimizer, 10), create_second(script.optimizer)]
        script.scheduler = SequentialLR(script.optimizer, members, [10])
    original.train_with_scheduler(original.scheduler, start_step)
    resumed.resume_from(original).train_with_scheduler(
        resumed.scheduler, 20 - start_step
    )
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.1, 10) + second_lrs, 1, 0.1
    )


def test_resume_inside_sequential_lr_with_frozen_first_group(recorded_lrs, convert_lr):
    """Group 0's "lr" is always 0, so it does not identify the active member."""

    def create_script():
        script = TrainingScript({"lr": convert_lr(0.0)}, {"lr": convert_lr(0.1)})
        members = [CosineLR(script.optimizer, 10), ExponentialLR(script.optimizer, 0.5)]
        script.scheduler = SequentialLR(script.optimizer, members, [10])
        return script

    original, resumed = create_script(), create_script()
    original.train_with_scheduler(original.scheduler, 13)
    resumed.resume_from(original).train_with_scheduler(resumed.scheduler, 7)
    expected = compute_expected_lrs(0.1, 10) + [0.1 * 0.5**step for step in range(10)]
    assert recorded_lrs == approx_group_lrs(expected, 0, 1)


@pytest.fixture
def pasted_module(monkeypatch):
    """Return the recipe as an importable module, which pickle requires."""
    Path("pasted.py").write_text(find_code_block("class CosineLR("))
    monkeypatch.syspath_prepend(".")
    return import_module("pasted")


def test_resume_from_pickled_scheduler(recorded_lrs, pasted_module):
    script = create_script_with_group_lrs()
    script.train_with_cosine_lr(CosineLR=pasted_module.CosineLR, stop_step=15)
    vars(script).update(pickle.loads(pickle.dumps(vars(script))))
    script.train_with_scheduler(script.scheduler, 5)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20), 1, 0.1)


@pytest.mark.usefixtures("pasted_module")
@pytest.mark.parametrize("filename", ["saved_by_0_5.pickle", "saved_by_0_6.pickle"])
def test_stored_pickle_loads_state_dict(recorded_lrs, filename):
    # CosineLR(SGD(lr=0.1), 20) after 3 steps, as pickled by the recipes of commits
    # c8cf75d (0.5.0) and e051362 (0.6.0). Never regenerate these files.
    data = Path(__file__).with_name(filename).read_bytes()
    original, resumed = pickle.loads(data), pickle.loads(data)
    run_steps(original, 5)
    resumed.load_state_dict(original.state_dict())
    resumed.optimizer.load_state_dict(original.optimizer.state_dict())
    run_steps(resumed, 12)
    assert recorded_lrs == approx_relative(compute_expected_lrs(0.1, 20)[3:])
    assert resumed.state_dict().keys() == SAVED_BY_0_4.keys()


def test_resume_rejects_optimizer_loaded_before_constructor(recorded_lrs):
    original, resumed = (
        create_script_with_group_lrs(0.1),
        create_script_with_group_lrs(0.1),
    )
    original.train_with_cosine_lr(stop_step=10)
    resumed.optimizer.load_state_dict(original.save_checkpoint()["optimizer"])
    with pytest.raises(ValueError, match="load any state after this call"):
        resumed.train_with_cosine_lr()
    recorded_lrs.clear()
    create_script_with_group_lrs(0.1).train_with_cosine_lr(original.save_checkpoint())
    assert recorded_lrs[0] == approx_relative(0.05)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 20)[10:], 1, 0.1)


@pytest.mark.parametrize("convert_lr", [float, torch.tensor])
@pytest.mark.parametrize(
    "new_base_lrs",
    [(1e-4, 1.25e-5), (1e-2, 1.25e-3), (2e-3, 1.25e-4), (1e-3, 1e-4)],
    ids=["lower", "higher", "first group only", "second group only"],
)
def test_resume_rejects_changed_base_lrs(recorded_lrs, convert_lr, new_base_lrs):
    def create_script(*base_lrs):
        return TrainingScript(*({"lr": convert_lr(peak_lr)} for peak_lr in base_lrs))

    original = create_script(1e-3, 1.25e-4)  # A tensor's repr rounds 1.25e-4.
    original.train_with_cosine_lr(min_lr=1e-5, stop_step=10)
    with pytest.raises(ValueError, match="create a new optimizer") as exc_info:
        create_script(*new_base_lrs).train_with_cosine_lr(
            original.save_checkpoint(), min_lr=1e-5
        )
    list_reprs = re.search(
        r"saved (\[.*\]), current (\[.*\])", str(exc_info.value)
    ).groups()
    saved_base_lrs, current_base_lrs = map(ast.literal_eval, list_reprs)
    assert current_base_lrs == approx_relative(list(new_base_lrs), rel=2e-7)
    resumed = create_script(*saved_base_lrs)
    resumed.train_with_cosine_lr(original.save_checkpoint(), min_lr=1e-5)
    assert recorded_lrs[::2] == approx_relative(
        compute_expected_lrs(1e-3, 20, min_lr=1e-5), rel=2e-7
    )
    assert float(resumed.scheduler.get_last_lr()[0]) == approx_relative(1e-5, rel=2e-7)


def test_resume_rejects_change_between_small_base_lrs(convert_lr):
    original = TrainingScript({}, {}, lr=convert_lr(1e-6))
    resumed = TrainingScript({}, {}, lr=convert_lr(2e-6))
    original.train_with_cosine_lr(stop_step=10)
    with pytest.raises(ValueError, match=r"saved \[1e-06, 1e-06\], current \[2e-06, "):
        resumed.train_with_cosine_lr(original.save_checkpoint())


@pytest.mark.parametrize(
    ("saved_lr", "current_lr"),
    [
        pytest.param(torch.tensor(0.07), 0.07, id="float32 tensor, float"),
        pytest.param(torch.tensor(0.07).item(), 0.07, id="float32 value, float"),
        pytest.param(0.07, torch.tensor(0.07).item(), id="float, float32 value"),
        pytest.param(torch.tensor(0.07), create_lr_tensor(0.07), id="two dtypes"),
    ],
)
def test_resume_accepts_base_lrs_equal_in_float32(recorded_lrs, saved_lr, current_lr):
    original = TrainingScript({}, {}, lr=deepcopy(saved_lr))
    resumed = TrainingScript({}, {}, lr=deepcopy(current_lr))
    original.train_with_cosine_lr(stop_step=6)
    resumed.train_with_cosine_lr(original.save_checkpoint())
    expected = compute_expected_lrs(0.07, 20)
    assert recorded_lrs[::2] == approx_relative(expected, rel=2e-7)


def test_resume_accepts_scheduler_state_on_another_device(recorded_lrs):
    script, scheduler, checkpoint = prepare_resume(create_lr_tensor, steps=20)
    state = checkpoint["scheduler"]
    for key in ("base_lrs", "_last_lr"):
        state[key] = [lr.as_subclass(OtherDeviceTensor) for lr in state[key]]
    script.optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.load_state_dict(state)
    recorded_lrs.clear()
    script.train_with_scheduler(scheduler, 13)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 20)[7:], 1, 0.1)


def test_resume_retry_does_not_use_rejected_base_lrs(recorded_lrs, convert_lr):
    original, resumed = (
        create_script_with_group_lrs(convert_lr(0.05)),
        create_script_with_group_lrs(convert_lr(1e-4)),
    )
    create_restart_scheduler = partial(CosineLR, T_max=10, cycles=2)
    original.train_with_cosine_lr(CosineLR=create_restart_scheduler, stop_step=10)
    with pytest.raises(ValueError, match="base_lrs differ"):
        resumed.train_with_cosine_lr(original.save_checkpoint())
    with pytest.raises(ValueError, match="already has a scheduler"):
        resumed.train_with_cosine_lr()
    reset_lrs(resumed.optimizer, convert_lr(1e-4), convert_lr(1e-5))
    recorded_lrs.clear()
    resumed.train_with_cosine_lr()
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(1e-4, 20), 1, 0.1)


def test_resume_with_set_lr_allows_new_peak_lr(recorded_lrs):
    original, resumed = TrainingScript({}, {}, lr=1e-3), TrainingScript({}, {})
    original.train_with_cosine_lr(min_lr=1e-5, stop_step=10)
    resumed.optimizer.load_state_dict(original.save_checkpoint()["optimizer"])
    recorded_lrs.clear()
    resumed.train_with_set_lr(1e-4, start_step=10, min_lr=1e-5)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(1e-4, 20, min_lr=1e-5)[10:], 1, 1
    )
