"""The README's accelerate loop steps the scheduler once per optimizer step."""

import math
import os
import socket

import pytest
import torch
from accelerate import Accelerator
from readme import find_code_block, find_inline_code, load_recipe
from reference import approx_group_lrs, approx_relative, compute_expected_lrs
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch_helpers import Model, create_loader, create_param_groups, record_lrs

DEFAULT_NAMESPACE = {
    "CosineLR": load_recipe("CosineLR"),
    "checkpoint": None,
    "start_epoch": 0,
    "min_lr": 0,
}
RECIPE_SOURCE = find_code_block("accelerator.prepare(")
SAVING_SOURCE = RECIPE_SOURCE + "    accelerator.save_state(f'epoch{epoch}')"


def train_model(
    batch_count,
    accumulation_steps,
    epochs,
    overflow_index=None,
    peak_lrs=None,
    source=RECIPE_SOURCE,
    **namespace,
):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=accumulation_steps)
    model, loader = Model(), create_loader(batch_count)
    groups = model.parameters()
    if peak_lrs:
        groups = create_param_groups(model, *({"lr": peak_lr} for peak_lr in peak_lrs))
    if overflow_index is not None:
        accelerator.scaler = torch.amp.GradScaler("cpu")
        loader.dataset[overflow_index] *= math.inf

    def train_step(model, optimizer, batch):
        accelerator.backward(model(batch)["loss"])
        optimizer.step()
        optimizer.zero_grad()

    namespace |= {
        "accelerator": accelerator,
        "model": model,
        "optimizer": torch.optim.AdamW(groups, lr=1e-3),
        "loader": loader,
        "epochs": epochs,
        "train_step": train_step,
    }
    exec(source, DEFAULT_NAMESPACE | namespace)
    return model.get_weights()


def test_accelerate_steps_once_per_accumulation(recorded_lrs):
    train_model(batch_count=16, accumulation_steps=4, epochs=1)
    assert recorded_lrs == approx_relative([1e-3, 8.5355e-4, 5e-4, 1.4645e-4], rel=1e-4)


@pytest.mark.parametrize(
    ("accumulation_steps", "step_count"), [(1, 21), (3, 9), (10, 3)]
)
def test_accelerate_counts_partial_accumulation_at_epoch_end(
    recorded_lrs, accumulation_steps, step_count
):
    train_model(batch_count=7, accumulation_steps=accumulation_steps, epochs=3)
    assert recorded_lrs == approx_relative(compute_expected_lrs(1e-3, step_count))


@pytest.mark.parametrize("first_lr", [1e-5, 0])
def test_accelerate_applies_min_lr_to_highest_lr_group(recorded_lrs, first_lr):
    train_model(
        batch_count=8,
        accumulation_steps=1,
        epochs=2,
        peak_lrs=(first_lr, 1e-3),
        min_lr=1e-5,
    )
    assert recorded_lrs == approx_group_lrs(
        compute_expected_lrs(1e-3, 16, min_lr=1e-5), first_lr / 1e-3, 1
    )


def test_accelerate_skips_scheduler_step_on_overflow(recorded_lrs):
    train_model(batch_count=12, accumulation_steps=2, epochs=1, overflow_index=4)
    assert recorded_lrs == approx_relative(compute_expected_lrs(1e-3, 6)[:5])


def test_accelerate_resumes(recorded_lrs):
    uninterrupted_weights = train_model(7, 3, 3, source=SAVING_SOURCE)
    recorded_lrs.clear()
    assert (
        train_model(7, 3, 3, checkpoint="epoch0", start_epoch=1)
        == uninterrupted_weights
    )
    assert recorded_lrs == approx_relative(compute_expected_lrs(1e-3, 9)[3:])


@pytest.mark.parametrize(
    ("start_step", "start_epoch", "completed_batches"), [(1, 0, 3), (5, 1, 6)]
)
def test_accelerate_resumes_mid_epoch(
    recorded_lrs, start_step, start_epoch, completed_batches
):
    save_statement = "            accelerator.save_state(f'step{scheduler.last_epoch}')"
    uninterrupted_weights = train_model(7, 3, 3, source=RECIPE_SOURCE + save_statement)
    recorded_lrs.clear()
    remaining_batches = find_inline_code("accelerator.skip_first_batches")
    source = RECIPE_SOURCE.replace(
        "in loader:", f"in {remaining_batches} if epoch == start_epoch else loader:"
    )
    options = {"start_epoch": start_epoch, "completed_batches": completed_batches}
    weights = train_model(
        7, 3, 3, source=source, checkpoint=f"step{start_step}", **options
    )
    assert weights == uninterrupted_weights
    assert recorded_lrs == approx_relative(compute_expected_lrs(1e-3, 9)[start_step:])


def test_accelerate_rejects_resume_with_new_peak_lr():
    train_model(7, 3, 3, peak_lrs=(0.1, 0.1), source=SAVING_SOURCE)
    with pytest.raises(ValueError, match=r"saved \[0.1, 0.1\], current \[0.05, 0.05\]"):
        train_model(7, 3, 3, peak_lrs=(0.05, 0.05), checkpoint="epoch0", start_epoch=1)


def test_accelerate_checkpoint_of_torch_cosine_requires_torch_cosine(recorded_lrs):
    def create_torch_cosine(optimizer, total_steps, min_lr):
        return CosineAnnealingLR(optimizer, total_steps, min_lr)

    train_model(7, 3, 3, CosineLR=create_torch_cosine, source=SAVING_SOURCE)
    recorded_lrs.clear()
    options = {"checkpoint": "epoch0", "start_epoch": 1}
    with pytest.raises(KeyError, match="lr_lambdas"):
        train_model(7, 3, 3, **options)
    train_model(7, 3, 3, CosineLR=create_torch_cosine, **options)
    assert recorded_lrs == approx_relative(compute_expected_lrs(1e-3, 9)[3:])


def run_worker(rank, port):
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE="2",
        LOCAL_WORLD_SIZE="2",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        GLOO_SOCKET_IFNAME=socket.if_indextoname(1),  # Loopback.
    )
    with record_lrs() as lrs:
        train_model(batch_count=14, accumulation_steps=3, epochs=2)
    torch.save(lrs, f"lrs{rank}.pt")
    torch.distributed.destroy_process_group()


def test_accelerate_steps_once_across_two_processes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    torch.multiprocessing.spawn(run_worker, (free_port,), nprocs=2)
    # Each process gets 7 batches per epoch, which is 3 optimizer steps.
    for rank in (0, 1):
        assert torch.load(f"lrs{rank}.pt") == approx_relative(
            compute_expected_lrs(1e-3, 6)
        )
