"""The README's one-liner: a bare LambdaLR over factor_at."""

from readme import find_inline_code
from reference import approx_group_lrs, compute_expected_lrs
from torch.optim.lr_scheduler import LambdaLR
from training_script import TrainingScript

from cosine_decay import CosineDecayScheduler


def create_lambda_lr(optimizer, **kwargs):
    schedule = CosineDecayScheduler(0.1, 10, **kwargs)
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
        for group in script.optimizer.param_groups:
            group["lr"] = lr
        script.train_with_scheduler(scheduler, 1)
    script.train_with_scheduler(scheduler, 7)
    assert recorded_lrs == approx_group_lrs(
        warmup_lrs + compute_expected_lrs(0.1, 10)[3:], 1, 1
    )
