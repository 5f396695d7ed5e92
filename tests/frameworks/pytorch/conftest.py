import pytest
import torch
from reference import approx_relative
from torch_helpers import OptimizerWithoutDefaults, create_lr_tensor, record_lrs


@pytest.fixture
def recorded_lrs():
    with record_lrs() as lrs:
        yield lrs


@pytest.fixture(params=[float, create_lr_tensor], ids=["float", "tensor"])
def convert_lr(request):
    return request.param


@pytest.fixture
def torch_cosine_weights():
    # Imported here, because a recipe that fails to load in a conftest aborts pytest.
    from training_script import create_script_with_group_lrs

    script = create_script_with_group_lrs()
    script.train_with_torch_cosine()
    return approx_relative(script.model.get_weights())


@pytest.fixture(
    params=[
        (torch.optim.AdamW, 2e-5, 2e-6),
        (torch.optim.SGD, 0.1, 1e-3),
        (OptimizerWithoutDefaults, 0.1, 1e-3),
    ],
    ids=["below default lr", "above default lr", "no defaults"],
)
def group_lr_config(request):
    """Return (optimizer class, peak_lr, min_lr). Only its param groups set "lr"."""
    return request.param
