"""A training script that runs the README's PyTorch loops and reference loops."""

import torch
from readme import find_inline_code, load_recipe, run_recipe
from reference import compute_expected_lrs
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR
from torch_helpers import Model, assign_lr, create_param_groups, create_samples

from cosine_decay import CosineDecayScheduler

set_lr, CosineLR = load_recipe("set_lr"), load_recipe("CosineLR")
SAMPLES = create_samples(100)
WARMUP_FIX = "pass warmup= and warmup_lr=; steps includes the warmup"


class TrainingScript:
    """A model and an optimizer. The two dicts are the options of its param groups."""

    def __init__(
        self, first_group, second_group, create_optimizer=torch.optim.AdamW, **options
    ):
        self.model = Model()
        self.optimizer = create_optimizer(
            create_param_groups(self.model, first_group, second_group), **options
        )

    def train_step(self, step):
        self.optimizer.zero_grad()
        self.model(SAMPLES[step])["loss"].backward()
        self.optimizer.step()

    def run_loop(self, recipe, stop_step=None, **namespace):
        defaults = {"total_steps": 20, "min_lr": 0, "train_step": self.train_step}
        break_statement = f"    if step + 1 == {stop_step}: break"
        return run_recipe(recipe, break_statement, **vars(self) | defaults | namespace)

    def train_with_set_lr(self, peak_lr, start_step=0, **namespace):
        recipe = "range(start_step"
        self.run_loop(
            recipe, set_lr=set_lr, peak_lr=peak_lr, start_step=start_step, **namespace
        )

    def train_with_cosine_lr(self, checkpoint=None, CosineLR=CosineLR, **namespace):
        recipe = "range(scheduler.last_epoch"
        namespace = self.run_loop(
            recipe, CosineLR=CosineLR, checkpoint=checkpoint, **namespace
        )
        self.scheduler = namespace["scheduler"]

    def train_with_scheduler(self, scheduler, step_count):
        for step in range(step_count):
            self.train_step(step)
            scheduler.step()

    def train_with_torch_cosine(self, stop_step=20):
        self.train_with_scheduler(CosineAnnealingLR(self.optimizer, 20), stop_step)

    def train_with_manual_schedule(self, peak_lr, stop_step):
        for step, lr in enumerate(compute_expected_lrs(peak_lr, 20)[:stop_step]):
            assign_lr(self.optimizer, lr)
            self.train_step(step)

    def save_checkpoint(self):
        states = {
            name: component.state_dict() for name, component in vars(self).items()
        }
        torch.save(states, "last.pt")
        return torch.load("last.pt")

    def resume_from(self, other):
        for name, state in other.save_checkpoint().items():
            getattr(self, name).load_state_dict(state)
        return self


def create_0_3_scheduler(optimizer, T_max, **kwargs):
    peak_lr = max(
        group.get("initial_lr", group["lr"]) for group in optimizer.param_groups
    )
    return LambdaLR(optimizer, CosineDecayScheduler(peak_lr, T_max, **kwargs).factor_at)


def create_script_with_lr_scales():
    return TrainingScript({"lr_scale": 1}, {"lr_scale": 0.1})


def create_script_with_group_lrs(peak_lr=0.01):
    return TrainingScript({"lr": peak_lr}, {"lr": peak_lr / 10})


def create_script_with_scheduler(steps, peak_lr=0.1):
    script = create_script_with_group_lrs(peak_lr)
    script.scheduler = CosineLR(script.optimizer, steps)
    return script


def prepare_resume(convert_lr, steps):
    """Return a new script, its scheduler, and a checkpoint from step 7 of 10."""
    original = create_script_with_group_lrs(convert_lr(0.1))
    original.train_with_cosine_lr(total_steps=10, stop_step=7)
    resumed = create_script_with_group_lrs(convert_lr(0.1))
    return resumed, CosineLR(resumed.optimizer, steps), original.save_checkpoint()


def reset_lrs(optimizer, *lrs):
    """Apply the fix that CosineLR suggests for an optimizer with a scheduler."""
    for group, lr in zip(optimizer.param_groups, lrs, strict=True):
        group["lr"] = group["initial_lr"] = lr


def move_lrs_to_device(optimizer, device):
    """Run the README's torch.as_tensor line for each param group."""
    for group in optimizer.param_groups:
        namespace = {"torch": torch, "group": group, "device": device}
        exec(find_inline_code('group["lr"] ='), namespace)
