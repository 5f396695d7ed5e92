"""The README's configure_optimizers for Lightning."""

import math
import re
from functools import partial

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import (
    BackboneFinetuning,
    LearningRateFinder,
    ModelCheckpoint,
)
from lightning.pytorch.tuner import Tuner
from readme import find_code_block, find_inline_code, load_recipe, run_recipe
from reference import approx_relative, compute_expected_lrs
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.utils.data import DataLoader
from torch_helpers import Model, create_loader, create_samples

RECIPE = run_recipe("def configure_optimizers", CosineLR=load_recipe("CosineLR"))


class Module(Model, lightning.LightningModule):
    lr = 2e-5
    min_lr = 0
    configure_optimizers = RECIPE["configure_optimizers"]

    def training_step(self, batch):
        return self(batch)


class ManualModule(Module):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch):
        self.manual_backward(self(batch)["loss"])
        self.optimizers().step()
        eval(find_inline_code("self.lr_schedulers()"))


def create_trainer(**options):
    return lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False, **options)


def create_checkpoint_callback():
    return ModelCheckpoint("run", "{epoch}", save_top_k=-1)


def train_module(checkpoint=None, module=None, loader=None, **options):
    module = module or Module()
    create_trainer(**options).fit(
        module, loader or create_loader(7), ckpt_path=checkpoint
    )
    return module.get_weights()


@pytest.mark.parametrize(
    ("options", "step_count"),
    [
        ({}, 21),
        ({"accumulate_grad_batches": 3}, 9),
        ({"max_steps": 10}, 10),
        ({"limit_train_batches": 2}, 6),
        ({"fast_dev_run": True}, 1),
        ({"fast_dev_run": 5}, 5),
    ],
    ids=str,
)
def test_lightning_decay_spans_run(recorded_lrs, options, step_count):
    train_module(**options)
    assert recorded_lrs == approx_relative(compute_expected_lrs(2e-5, step_count))


def test_lightning_fast_dev_run_requires_derived_warmup(recorded_lrs, monkeypatch):
    CosineLR = RECIPE["CosineLR"]
    monkeypatch.setitem(RECIPE, "CosineLR", partial(CosineLR, warmup=2))
    with pytest.raises(ValueError, match=r"warmup must be .*got 2"):
        train_module(fast_dev_run=True)

    warmup_code = find_inline_code("warmup=total_steps")
    source = find_code_block("def configure_optimizers").replace(
        "min_lr=self.min_lr", f"min_lr=self.min_lr, {warmup_code}"
    )
    exec(source, namespace := {"CosineLR": CosineLR})
    monkeypatch.setattr(
        Module, "configure_optimizers", namespace["configure_optimizers"]
    )
    train_module(fast_dev_run=True)
    train_module()
    expected = [2e-5, *compute_expected_lrs(2e-5, 21, warmup=2)]
    assert recorded_lrs == approx_relative(expected)


def test_lightning_uses_group_lrs_without_default_lr(
    recorded_lrs, group_lr_config, monkeypatch
):
    create_optimizer, peak_lr, min_lr = group_lr_config
    module = Module()
    module.min_lr = min_lr
    custom_optimizer = create_optimizer(
        [{"params": module.parameters(), "lr": peak_lr}]
    )
    monkeypatch.setattr("torch.optim.AdamW", lambda params, lr: custom_optimizer)
    train_module(module=module)
    assert recorded_lrs == approx_relative(
        compute_expected_lrs(peak_lr, 21, min_lr=min_lr)
    )


def test_lightning_iterable_dataset_requires_max_steps(recorded_lrs):
    with pytest.raises(ValueError, match=r"steps must be >= 1, got -1.*max_steps"):
        train_module(loader=iter(create_samples(30)))
    train_module(loader=iter(create_samples(30)), max_steps=10)
    assert recorded_lrs == approx_relative(compute_expected_lrs(2e-5, 10))


def test_lightning_supports_manual_optimization(recorded_lrs):
    train_module(module=ManualModule())
    assert recorded_lrs == approx_relative(compute_expected_lrs(2e-5, 21))


def test_lightning_trains_and_resumes_after_lr_find(recorded_lrs):
    module, trainer = Module(), create_trainer(callbacks=[create_checkpoint_callback()])
    suggestion = (
        Tuner(trainer).lr_find(module, create_loader(7), num_training=20).suggestion()
    )
    assert suggestion != Module.lr
    recorded_lrs.clear()
    trainer.fit(module, create_loader(7))
    assert recorded_lrs == approx_relative(compute_expected_lrs(suggestion, 21))

    module = Module()
    with pytest.raises(ValueError, match=re.escape(f"saved [{suggestion}]")):
        train_module("run/epoch=0.ckpt", module)
    module.lr = suggestion
    recorded_lrs.clear()
    train_module("run/epoch=0.ckpt", module)
    assert recorded_lrs == approx_relative(compute_expected_lrs(suggestion, 21)[7:])


def test_lightning_rejects_learning_rate_finder_callback():
    with pytest.raises(ValueError, match=r"modified outside CosineLR: expected 2e-05"):
        train_module(callbacks=[LearningRateFinder(num_training_steps=20)])


def test_lightning_rejects_backbone_finetuning():
    """The optimizer already has the backbone, so the callback only writes "lr"."""
    module = Module()
    module.backbone = torch.nn.Linear(1, 1)
    with pytest.raises(ValueError, match="group 0 was modified outside CosineLR"):
        train_module(module=module, callbacks=[BackboneFinetuning(1)])


def test_lightning_decay_spans_run_after_scale_batch_size(recorded_lrs):
    class ModuleWithLoader(Module):
        batch_size = 1

        def train_dataloader(self):
            return DataLoader(create_samples(64), self.batch_size)

    module, trainer = ModuleWithLoader(), create_trainer()
    suggestion = Tuner(trainer).scale_batch_size(module, max_trials=2)
    assert suggestion > 1
    recorded_lrs.clear()
    trainer.fit(module)
    assert recorded_lrs == approx_relative(
        compute_expected_lrs(2e-5, 3 * math.ceil(64 / suggestion))
    )


def test_lightning_resumes(recorded_lrs):
    uninterrupted_weights = train_module(callbacks=[create_checkpoint_callback()])
    recorded_lrs.clear()
    assert train_module("run/epoch=0.ckpt") == uninterrupted_weights
    assert recorded_lrs == approx_relative(compute_expected_lrs(2e-5, 21)[7:])


def test_lightning_checkpoint_of_torch_cosine_requires_torch_cosine(recorded_lrs):
    class TorchCosineModule(Module):
        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr=self.lr)
            scheduler = CosineAnnealingLR(optimizer, 21)
            return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    train_module(module=TorchCosineModule(), callbacks=[create_checkpoint_callback()])
    recorded_lrs.clear()
    with pytest.raises(KeyError, match="lr_lambdas"):
        train_module("run/epoch=0.ckpt")
    train_module("run/epoch=0.ckpt", TorchCosineModule())
    assert recorded_lrs == approx_relative(compute_expected_lrs(2e-5, 21)[7:])


def test_lightning_restarts_schedule_after_constant_lr_checkpoint(recorded_lrs):
    class ConstantLRModule(Module):
        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=self.lr)

    train_module(module=ConstantLRModule(), callbacks=[create_checkpoint_callback()])
    recorded_lrs.clear()
    train_module("run/epoch=0.ckpt")
    assert recorded_lrs == approx_relative(compute_expected_lrs(2e-5, 21)[:14])
