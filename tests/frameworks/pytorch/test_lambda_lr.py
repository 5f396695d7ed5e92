"""The README's one-liner: a bare LambdaLR over factor_at."""

from readme import find_inline_code
from reference import approx_group_lrs, compute_expected_lrs
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau
from torch_helpers import assign_lr
from training_script import TrainingScript

from cosine_decay import CosineDecayScheduler


def create_lambda_lr(optimizer, peak_lr=0.1, **kwargs):
    schedule = CosineDecayScheduler(peak_lr, 10, **kwargs)
    namespace = {"LambdaLR": LambdaLR, "optimizer": optimizer, "schedule": schedule}
    return eval(find_inline_code("LambdaLR(optimizer"), namespace)


def test_lambda_lr_applies_schedule(recorded_lrs, convert_lr):
    script = TrainingScript({}, {}, lr=convert_lr(0.1))
    kwargs = {"min_lr": 3e-5, "warmup": 3}
    script.train_with_scheduler(create_lambda_lr(script.optimizer, **kwargs), 10)
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(0.1, 10, **kwargs), 1, 1
    )


def test_lambda_lr_accepts_manual_warmup(recorded_lrs):
    script = TrainingScript({}, {}, lr=0.1)
    scheduler = create_lambda_lr(script.optimizer)
    warmup_lrs = [0.025, 0.05, 0.075]
    for lr in warmup_lrs:
        assign_lr(script.optimizer, lr)
        script.train_with_scheduler(scheduler, 1)
    script.train_with_scheduler(scheduler, 7)
    assert recorded_lrs == approx_group_lrs(
        warmup_lrs + compute_expected_lrs(0.1, 10)[3:], 1, 1
    )


def test_lambda_lr_applies_schedule_to_highest_lr_group(recorded_lrs):
    script = TrainingScript({"lr": 0.01}, {"lr": 0.1})
    script.train_with_scheduler(create_lambda_lr(script.optimizer, min_lr=1e-3), 10)
    expected = compute_expected_lrs(0.1, 10, min_lr=1e-3)
    assert recorded_lrs == approx_group_lrs(expected, 0.1, 1)


def test_lambda_lr_undoes_reduce_lr_on_plateau(recorded_lrs):
    script = TrainingScript({}, {}, lr=0.1)
    scheduler = create_lambda_lr(script.optimizer)
    plateau = ReduceLROnPlateau(script.optimizer, factor=0.5, patience=0)
    for loss in (1.0, 2.0):
        plateau.step(loss)
    script.train_with_scheduler(scheduler, 10)
    expected = [0.05, *compute_expected_lrs(0.1, 10)[1:]]
    assert recorded_lrs == approx_group_lrs(expected, 1, 1)


def test_lambda_lr_keeps_old_peak_lr_of_reused_optimizer(recorded_lrs):
    script = TrainingScript({}, {}, lr=0.1)
    script.train_with_scheduler(create_lambda_lr(script.optimizer), 10)
    assign_lr(script.optimizer, 0.01)
    script.train_with_scheduler(create_lambda_lr(script.optimizer, 0.01), 10)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 10) * 2, 1, 1)
