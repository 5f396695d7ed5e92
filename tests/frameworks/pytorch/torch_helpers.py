"""A minimal PyTorch model, its data, and recorders of optimizer steps."""

from contextlib import contextmanager

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([0.5], dtype=torch.float64))
        self.bias = torch.nn.Parameter(torch.tensor([2.0], dtype=torch.float64))

    def forward(self, x):
        return {"loss": (self.weight * x + self.bias).square().mean()}

    def get_weights(self):
        return [self.weight.item(), self.bias.item()]


def create_param_groups(model, first_group, second_group):
    return [
        {"params": [model.weight], **first_group},
        {"params": [model.bias], **second_group},
    ]


class OptimizerWithoutDefaults(torch.optim.Optimizer):
    def __init__(self, groups):
        super().__init__(groups, defaults={})

    def step(self, closure=None):
        if closure:
            closure()
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.data -= group["lr"] * parameter.grad


def assign_lr(optimizer, lr):
    """Write "lr" as a user's script does, independently of the recipes."""
    for group in optimizer.param_groups:
        group["lr"] = lr


def run_steps(scheduler, step_count):
    """Step the scheduler and its optimizer, without a model."""
    for _ in range(step_count):
        scheduler.optimizer.step()
        scheduler.step()


def create_lr_tensor(lr):
    return torch.tensor(lr, dtype=torch.float64)


def create_samples(sample_count):
    return [torch.tensor([1.0 + index % 3]) for index in range(sample_count)]


def create_loader(batch_count):
    return torch.utils.data.DataLoader(create_samples(batch_count))


@contextmanager
def record_lrs():
    """Record the "lr" of each param group before each optimizer step."""
    lrs = []

    def append_lrs(optimizer, args, kwargs):
        lrs.extend(float(group["lr"]) for group in optimizer.param_groups)

    with register_optimizer_step_pre_hook(append_lrs):
        yield lrs


class OtherDeviceTensor(torch.Tensor):
    """Simulate a second GPU: of the operations across devices, only fill_ works."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is torch.Tensor.fill_:
            return function(args[0], float(args[1]))
        if torch.Tensor in map(type, args):
            raise RuntimeError("Expected all tensors to be on the same device")
        return super().__torch_function__(function, types, args, kwargs)


class TensorReadRecorder(TorchDispatchMode):
    """Record each conversion of a tensor to a scalar, which synchronizes a device."""

    read_count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.read_count += function is torch.ops.aten._local_scalar_dense.default
        return function(*args, **kwargs or {})
