"""The PyTorch recipes update a tensor "lr" under torch.compile and CUDA graphs."""

import pytest
import torch
from reference import approx_relative, compute_expected_lrs
from training_script import CosineLR, move_lrs_to_device, set_lr

from cosine_decay import CosineDecayScheduler

SCHEDULE = CosineDecayScheduler(0.01, 20, 0.001)
EXPECTED_LRS = approx_relative(compute_expected_lrs(0.01, 20, min_lr=0.001), rel=1e-4)
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def create_optimizer(device):
    """With a constant gradient, Adam decreases the parameter by "lr" at each step."""
    parameter = torch.zeros(1, device=device, requires_grad=True)
    parameter.grad = torch.ones_like(parameter)
    lr = torch.tensor(0.01, device=device)
    return torch.optim.Adam([parameter], lr=lr, capturable=device == "cuda")


def measure_lr(optimizer, run_step):
    [parameter] = optimizer.param_groups[0]["params"]
    parameter.detach().zero_()
    run_step()
    return -parameter.item()


def compile_step(optimizer):
    torch.compiler.reset()
    return torch.compile(lambda: optimizer.step(), backend="aot_eager")


def capture_step(optimizer):
    optimizer.step()  # Allocate the optimizer's state outside the graph.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        optimizer.step()
    return graph.replay


parametrize_tracers = pytest.mark.parametrize(
    ("device", "trace_step"),
    [("cpu", compile_step), pytest.param("cuda", capture_step, marks=requires_cuda)],
)


@parametrize_tracers
def test_set_lr_updates_lr_of_traced_step(device, trace_step):
    optimizer = create_optimizer(device)
    run_step = trace_step(optimizer)
    lrs = []
    for step in range(20):
        set_lr(optimizer, SCHEDULE.lr_at(step))
        lrs.append(measure_lr(optimizer, run_step))
    assert lrs == EXPECTED_LRS


@parametrize_tracers
def test_cosine_lr_updates_lr_of_traced_step_across_resume(device, trace_step):
    lrs, checkpoint = [], None
    for step_count in (7, 13):
        optimizer = create_optimizer(device)
        scheduler = CosineLR(optimizer, 20, min_lr=0.001)
        if checkpoint:
            optimizer.load_state_dict(checkpoint[0])
            scheduler.load_state_dict(checkpoint[1])
        run_step = trace_step(optimizer)
        for _ in range(step_count):
            lrs.append(measure_lr(optimizer, run_step))
            scheduler.step()
        checkpoint = optimizer.state_dict(), scheduler.state_dict()
    assert lrs == EXPECTED_LRS


@parametrize_tracers
@pytest.mark.parametrize("convert_saved_lr", [float, torch.as_tensor])
@pytest.mark.parametrize("resume_method", ["set_lr", "load_state_dict", "step"])
def test_traced_step_resumes_from_checkpoint_mapped_to_cpu(
    device, trace_step, convert_saved_lr, resume_method
):
    """Follow the README's order: load, move "lr" to the device, capture."""
    original = create_optimizer(device)
    [saved_group] = original.param_groups
    saved_group["lr"] = convert_saved_lr(saved_group["lr"])
    scheduler, lrs = CosineLR(original, 20, min_lr=0.001), []
    for _ in range(7):
        lrs.append(measure_lr(original, original.step))
        scheduler.step()
    torch.save([original.state_dict(), scheduler.state_dict()], "last.pt")
    optimizer_state, scheduler_state = torch.load("last.pt", map_location="cpu")

    optimizer = create_optimizer(device)
    scheduler = CosineLR(optimizer, 20, min_lr=0.001)
    optimizer.load_state_dict(optimizer_state)
    if resume_method == "load_state_dict":
        scheduler.load_state_dict(scheduler_state)
    elif resume_method == "step":
        scheduler.step(7)
    move_lrs_to_device(optimizer, device)
    run_step = trace_step(optimizer)
    for step in range(7, 20):
        if resume_method == "set_lr":
            set_lr(optimizer, SCHEDULE.lr_at(step))
        lrs.append(measure_lr(optimizer, run_step))
        if resume_method != "set_lr":
            scheduler.step()
    assert lrs == EXPECTED_LRS


@parametrize_tracers
def test_traced_step_resumes_shared_tensor_at_different_peaks(device, trace_step):
    """Follow the README's order: step(start_step) precedes the capture."""
    original, optimizer = create_optimizer(device), create_optimizer(device)
    original.add_param_group({"params": torch.zeros(1, device=device)})
    parameter = torch.zeros(1, device=device, requires_grad=True)
    parameter.grad = torch.ones_like(parameter)
    optimizer.add_param_group({"params": parameter, "lr": 0.001})
    scheduler = CosineLR(optimizer, 20)
    optimizer.load_state_dict(original.state_dict())
    scheduler.step(6)
    run_step = trace_step(optimizer)
    lrs = []
    for _ in range(14):
        parameter.detach().zero_()
        lrs += [measure_lr(optimizer, run_step), -parameter.item() * 10]
        scheduler.step()
    expected = [lr for lr in compute_expected_lrs(0.01, 20)[6:] for _ in range(2)]
    assert lrs == approx_relative(expected, rel=1e-4)


def test_cosine_lr_steps_inside_compiled_function():
    optimizer = create_optimizer("cpu")
    scheduler = CosineLR(optimizer, 20, min_lr=0.001)

    @torch.compile(backend="aot_eager")
    def run_step():
        optimizer.step()
        scheduler.step()

    assert [measure_lr(optimizer, run_step) for _ in range(20)] == EXPECTED_LRS
