"""The README's CosineTrainer, compared with lr_scheduler_type="cosine"."""

from functools import partial

import pytest
import torch
from readme import find_inline_code, load_recipe, run_recipe
from reference import approx_relative, compute_expected_lrs
from torch.optim import AdamW
from torch.optim.lr_scheduler import ExponentialLR
from torch_helpers import Model, create_samples
from training_script import reset_lrs
from transformers import Trainer, TrainingArguments

RECIPE = run_recipe("class CosineTrainer", CosineLR=load_recipe("CosineLR"))
MIN_LR_OPTIONS = eval(f"dict({find_inline_code('lr_scheduler_kwargs=')})")
ADAM_OPTIONS = {"weight_decay": 0.1, "adam_beta2": 0.95}


def create_trainer(trainer_class, create_optimizer=None, **options):
    args = TrainingArguments(
        "run",
        num_train_epochs=3,
        use_cpu=True,
        report_to="none",
        **{"learning_rate": 0.05, "per_device_train_batch_size": 1, **options},
    )
    data = [{"x": sample} for sample in create_samples(7)]
    model = Model()
    optimizer = create_optimizer(model.parameters()) if create_optimizer else None
    return trainer_class(model, args, train_dataset=data, optimizers=(optimizer, None))


def create_cosine_trainer(**options):
    return create_trainer(RECIPE["CosineTrainer"], **options)


def create_reference_trainer(**options):
    return create_trainer(Trainer, lr_scheduler_type="cosine", **options)


def train_and_get_weights(trainer, checkpoint=None):
    trainer.train(resume_from_checkpoint=checkpoint)
    assert trainer.model.get_weights() != Model().get_weights()
    return trainer.model.get_weights()


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(ADAM_OPTIONS, id="weight decay and betas"),
        pytest.param({"optim": "adafactor"}, id="another optimizer"),
        pytest.param({"warmup_steps": 0.1}, id="warmup ratio"),
        pytest.param({"gradient_accumulation_steps": 3}, id="uneven accumulation"),
        pytest.param({"max_steps": 3, "warmup_steps": 100}, id="shorter than warmup"),
        pytest.param({"max_steps": 3, "warmup_steps": 3}, id="as long as warmup"),
    ],
)
def test_trainer_matches_builtin_cosine(options):
    assert train_and_get_weights(create_cosine_trainer(**options)) == approx_relative(
        train_and_get_weights(create_reference_trainer(**options))
    )


@pytest.mark.parametrize(
    "create_original", [create_cosine_trainer, create_reference_trainer]
)
def test_trainer_resume_matches_builtin_cosine(create_original):
    options = {"warmup_steps": 4, "save_steps": 9, **ADAM_OPTIONS}
    uninterrupted_weights = train_and_get_weights(create_reference_trainer(**options))
    create_original(**options).train()
    assert train_and_get_weights(
        create_cosine_trainer(**options), "run/checkpoint-9"
    ) == approx_relative(uninterrupted_weights)


def test_trainer_resumes_with_new_max_steps(recorded_lrs):
    create_cosine_trainer(save_steps=9).train()
    recorded_lrs.clear()
    create_cosine_trainer(max_steps=30, save_strategy="no").train("run/checkpoint-9")
    assert recorded_lrs[::2] == approx_relative(compute_expected_lrs(0.05, 30)[9:])


def test_trainer_rejects_resume_with_new_learning_rate():
    uninterrupted_weights = train_and_get_weights(create_cosine_trainer(save_steps=9))
    trainer = create_cosine_trainer(learning_rate=1e-4)
    with pytest.raises(
        ValueError,
        match=r"saved \[0.05, 0.05\], current \[0.0001, 0.0001\].*learning_rate",
    ):
        trainer.train("run/checkpoint-9")
    assert (
        train_and_get_weights(
            create_cosine_trainer(learning_rate=0.05), "run/checkpoint-9"
        )
        == uninterrupted_weights
    )


def test_trainer_keeps_learning_rate_after_rejecting_final_checkpoint(recorded_lrs):
    create_cosine_trainer().train()  # The final "lr" of 0 equals the first of a warmup.
    trainer = create_cosine_trainer(learning_rate=1e-4, warmup_steps=2)
    with pytest.raises(ValueError, match="base_lrs differ"):
        trainer.train("run/checkpoint-21")
    recorded_lrs.clear()
    trainer.train()
    assert recorded_lrs[::2] == approx_relative(
        compute_expected_lrs(1e-4, 21, warmup=2)
    )


@pytest.mark.parametrize(
    "create_original",
    [
        partial(create_cosine_trainer, warmup_steps=9),
        partial(create_cosine_trainer, lr_scheduler_kwargs={"T_max": 9, "cycles": 3}),
        partial(create_trainer, Trainer, lr_scheduler_type="constant"),
    ],
    ids=["end of warmup", "restart", "constant schedule"],
)
def test_trainer_retry_does_not_use_rejected_base_lrs(recorded_lrs, create_original):
    create_original(save_steps=9).train()
    trainer = create_cosine_trainer(learning_rate=1e-4)
    with pytest.raises(ValueError, match=r"saved \[0.05, 0.05\]"):
        trainer.train("run/checkpoint-9")
    with pytest.raises(ValueError, match="already has a scheduler"):
        trainer.train()
    reset_lrs(trainer.optimizer, 1e-4, 1e-4)
    recorded_lrs.clear()
    trainer.train()
    assert recorded_lrs[::2] == approx_relative(compute_expected_lrs(1e-4, 21))


def test_trainer_matches_builtin_cosine_with_min_lr(recorded_lrs):
    weights = train_and_get_weights(create_cosine_trainer(**MIN_LR_OPTIONS))
    assert recorded_lrs[::2] == approx_relative(
        compute_expected_lrs(0.05, 21, min_lr=1e-5)
    )
    peer = create_trainer(
        Trainer, lr_scheduler_type="cosine_with_min_lr", **MIN_LR_OPTIONS
    )
    assert weights == approx_relative(train_and_get_weights(peer))


def test_trainer_uses_lr_of_custom_optimizer(recorded_lrs):
    create_cosine_trainer(
        create_optimizer=partial(AdamW, lr=1e-3), **MIN_LR_OPTIONS
    ).train()
    assert recorded_lrs == approx_relative(compute_expected_lrs(1e-3, 21, min_lr=1e-5))


@pytest.mark.parametrize(
    "kwargs",
    [{"cycles": 3, "T_max": 7}, {"cycles": 1}, {"warmup": 5, "warmup_lr": 0.01}],
    ids=str,
)
def test_trainer_forwards_lr_scheduler_kwargs(recorded_lrs, kwargs):
    create_cosine_trainer(warmup_steps=2, lr_scheduler_kwargs=kwargs).train()
    assert recorded_lrs[::2] == approx_relative(
        compute_expected_lrs(0.05, 21, **{"warmup": 2, **kwargs})
    )


@pytest.mark.parametrize("convert", [int, str])
@pytest.mark.parametrize(
    ("warmup", "expected"),
    [
        (2, [0, 0.025, *compute_expected_lrs(0.05, 19)]),
        (50, [0.001 * step for step in range(21)]),
    ],
    ids=["within the run", "longer than the run"],
)
def test_trainer_warmup_kwarg_overrides_warmup_steps(
    recorded_lrs, convert, warmup, expected
):
    create_cosine_trainer(
        warmup_steps=100, lr_scheduler_kwargs={"warmup": convert(warmup)}
    ).train()
    assert recorded_lrs[::2] == approx_relative(expected)


@pytest.mark.parametrize(
    ("kwargs", "error", "message"),
    [
        ({"num_cycles": 2}, TypeError, "num_cycles"),
        ({"min_lr_rate": 0.1}, TypeError, "min_lr_rate"),
        ({"warmup_lr_rate": 0.1}, TypeError, "warmup_lr_rate"),
        ({"cycles": 3}, ValueError, "cycles=3 requires T_max"),
    ],
)
def test_trainer_rejects_unsupported_lr_scheduler_kwargs(kwargs, error, message):
    with pytest.raises(error, match=message):
        create_cosine_trainer(lr_scheduler_kwargs=kwargs).train()


@pytest.mark.parametrize(
    ("scheduler_type", "kwargs", "prefix"),
    [
        ("cosine_with_min_lr", {"min_lr_rate": 0.1}, '{"min_lr"'),
        ("cosine_with_restarts", {"num_cycles": 2}, '{"cycles"'),
        ("cosine_with_restarts", {"num_cycles": 3}, '{"cycles"'),
    ],
    ids=str,
)
@pytest.mark.parametrize("warmup", [0, 4])
def test_trainer_replacement_kwargs_match_builtin(
    recorded_lrs, scheduler_type, kwargs, prefix, warmup
):
    options = {"lr_scheduler_type": scheduler_type, "warmup_steps": warmup}
    create_trainer(Trainer, lr_scheduler_kwargs=kwargs, **options).train()
    expected = recorded_lrs.copy()
    recorded_lrs.clear()
    namespace = {"learning_rate": 0.05, "total_steps": 21, "warmup": warmup, **kwargs}
    replacement = eval(find_inline_code(prefix), namespace)
    create_cosine_trainer(lr_scheduler_kwargs=replacement, **options).train()
    assert recorded_lrs == approx_relative(expected)


def test_trainer_warmup_lr_replacement_peaks_one_step_later(recorded_lrs):
    create_trainer(
        Trainer,
        lr_scheduler_type="cosine_warmup_with_min_lr",
        lr_scheduler_kwargs={"warmup_lr_rate": 0.4, "min_lr": 0},
        warmup_steps=4,
    ).train()
    assert recorded_lrs[:8:2] == approx_relative([0.02, 0.03, 0.04, 0.05])
    recorded_lrs.clear()
    namespace = {"warmup_lr_rate": 0.4, "learning_rate": 0.05}
    replacement = eval(find_inline_code('{"warmup_lr"'), namespace)
    create_cosine_trainer(
        lr_scheduler_type="cosine", lr_scheduler_kwargs=replacement, warmup_steps=4
    ).train()
    expected = [0.02, 0.0275, 0.035, 0.0425, *compute_expected_lrs(0.05, 17)]
    assert recorded_lrs[::2] == approx_relative(expected)


@pytest.mark.parametrize("create", [create_cosine_trainer, create_reference_trainer])
def test_trainer_restarts_schedule_after_save_only_model(recorded_lrs, create):
    create(save_steps=9, save_only_model=True).train()
    recorded_lrs.clear()
    create().train("run/checkpoint-9")
    assert recorded_lrs[::2] == approx_relative(compute_expected_lrs(0.05, 21)[:12])


def test_trainer_rejects_layerwise_optimizer():
    with pytest.raises(
        ValueError, match=r"(?i)galore_adamw_layerwise.*constant learning rate"
    ):
        create_cosine_trainer(optim="galore_adamw_layerwise").create_scheduler(10)


def test_trainer_second_train_call_creates_new_schedule(recorded_lrs):
    trainer = create_cosine_trainer()
    trainer.train()
    recorded_lrs.clear()
    trainer.args.max_steps = 5
    trainer.train()
    assert recorded_lrs[::2] == approx_relative(compute_expected_lrs(0.05, 5))


@pytest.mark.parametrize(
    ("convert_lr", "rel"), [(float, 1e-12), (torch.tensor, 2**-24)]
)
def test_trainer_resets_custom_optimizer_on_each_train_call(
    recorded_lrs, convert_lr, rel
):
    trainer = create_cosine_trainer(
        create_optimizer=partial(AdamW, lr=convert_lr(0.5)), warmup_steps=2
    )
    for steps in (9, 5, 7):
        recorded_lrs.clear()
        trainer.args.max_steps = steps
        trainer.train()
        assert recorded_lrs == approx_relative(
            compute_expected_lrs(0.5, steps, warmup=2), rel=rel
        )
        assert type(trainer.optimizer.param_groups[0]["lr"]) is type(convert_lr(0.5))


def test_trainer_auto_find_batch_size_restarts_from_peak_lr(recorded_lrs):
    def raise_out_of_memory_once(model, inputs):
        if len(recorded_lrs) == 6:
            hook.remove()
            recorded_lrs.clear()
            raise RuntimeError("CUDA out of memory.")

    trainer = create_cosine_trainer(
        auto_find_batch_size=True, per_device_train_batch_size=2
    )
    hook = trainer.model.register_forward_pre_hook(raise_out_of_memory_once)
    trainer.train()
    assert recorded_lrs[::2] == approx_relative(compute_expected_lrs(0.05, 21))


@pytest.mark.parametrize(
    "run_previous_stage",
    [
        pytest.param(lambda trainer: trainer.train(), id="first stage"),
        pytest.param(
            lambda trainer: ExponentialLR(trainer.optimizer, 2), id="another scheduler"
        ),
    ],
)
def test_trainer_rejects_lr_assigned_after_scheduler(recorded_lrs, run_previous_stage):
    trainer = create_cosine_trainer(create_optimizer=partial(AdamW, lr=0.01))
    run_previous_stage(trainer)
    trainer.optimizer.param_groups[0]["lr"] = 1e-4
    with pytest.raises(ValueError, match="already has a scheduler"):
        trainer.train()
    reset_lrs(trainer.optimizer, 1e-4)
    recorded_lrs.clear()
    trainer.train()
    assert recorded_lrs == approx_relative(compute_expected_lrs(1e-4, 21))


@pytest.mark.parametrize(
    "scheduler_type", ["constant", "constant_with_warmup", "warmup_stable_decay"]
)
def test_trainer_rejects_non_cosine_scheduler_type(scheduler_type):
    with pytest.raises(ValueError, match=f"lr_scheduler_type .*got '{scheduler_type}'"):
        create_cosine_trainer(lr_scheduler_type=scheduler_type).train()


@pytest.mark.parametrize(
    ("scheduler_type", "kwargs"),
    [
        ("cosine_with_min_lr", None),
        ("cosine_with_min_lr", {"min_lr_rate": 0.1}),
        ("cosine_warmup_with_min_lr", None),
        ("cosine_warmup_with_min_lr", {"min_lr": 1e-5}),
        ("cosine_warmup_with_min_lr", {"min_lr_rate": 0.1}),
    ],
    ids=str,
)
def test_trainer_rejects_unsupported_min_lr_type(recorded_lrs, scheduler_type, kwargs):
    """Follow the changelog's upgrade step."""
    fix_pattern = 'Set it to "cosine" and pass only min_lr in lr_scheduler_kwargs'
    message = f"got '{scheduler_type}' .*{kwargs or ''}.*{fix_pattern}"
    with pytest.raises(ValueError, match=message):
        create_cosine_trainer(
            lr_scheduler_type=scheduler_type, lr_scheduler_kwargs=kwargs
        ).train()
    create_cosine_trainer(lr_scheduler_type="cosine", **MIN_LR_OPTIONS).train()
    assert recorded_lrs[::2] == approx_relative(
        compute_expected_lrs(0.05, 21, min_lr=1e-5)
    )


def test_trainer_accepts_min_lr_type_with_zero_min_lr(recorded_lrs):
    create_cosine_trainer(
        lr_scheduler_type="cosine_with_min_lr", lr_scheduler_kwargs={"min_lr": 0}
    ).train()
    assert recorded_lrs[::2] == approx_relative(compute_expected_lrs(0.05, 21))


@pytest.mark.parametrize(
    "scheduler_type", ["cosine", "cosine_with_min_lr", "cosine_with_restarts"]
)
def test_trainer_accepts_cosine_scheduler_type(recorded_lrs, scheduler_type):
    create_cosine_trainer(lr_scheduler_type=scheduler_type, **MIN_LR_OPTIONS).train()
    assert recorded_lrs[::2] == approx_relative(
        compute_expected_lrs(0.05, 21, min_lr=1e-5)
    )


def test_trainer_works_as_mixin(recorded_lrs):
    class SFTTrainer(Trainer):
        def compute_loss(self, model, inputs, **options):
            return 0 * super().compute_loss(model, inputs, **options)

    namespace = {**RECIPE, "SFTTrainer": SFTTrainer}
    exec(find_inline_code("class MyTrainer"), namespace)
    trainer = create_trainer(namespace["MyTrainer"])
    assert trainer.train().training_loss == 0
    assert recorded_lrs[::2] == approx_relative(compute_expected_lrs(0.05, 21))


def test_trainer_keeps_existing_scheduler():
    trainer = create_cosine_trainer()
    trainer.lr_scheduler = existing = object()
    assert trainer.create_scheduler(10) is existing


def test_trainer_schedules_optimizer_argument():
    """DeepSpeed passes its own optimizer."""
    optimizer = create_cosine_trainer().create_optimizer()
    assert (
        create_cosine_trainer().create_scheduler(10, optimizer).optimizer is optimizer
    )
