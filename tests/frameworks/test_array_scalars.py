"""NumPy, torch and JAX scalars as constructor arguments and as steps."""

from dataclasses import asdict, astuple

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from cosine_decay import CosineDecayScheduler

pytestmark = pytest.mark.parametrize(
    "create_array",
    [lambda value: np.array(value)[()], np.array, torch.tensor, jnp.array],
    ids=["NumPy scalar", "NumPy array", "torch", "JAX"],
)


def test_constructor_converts_array_scalars(create_array):
    schedule = CosineDecayScheduler(
        create_array(0.5),
        create_array(100),
        create_array(0.25),
        warmup=create_array(10.0),
    )
    assert repr(astuple(schedule)[:4]) == "(0.5, 100, 0.25, 10)"


@pytest.mark.parametrize("step", [0, 5, 5.5, 37, 37.5, 200])
def test_methods_return_same_float_for_array_step(create_array, step):
    schedule = CosineDecayScheduler(0.1, 100, 0.01, warmup=10)
    for method in (schedule.lr_at, schedule.factor_at, schedule.get_lr):
        assert type(method(create_array(step))) is float
        assert method(create_array(step)) == method(step)


@pytest.mark.parametrize("value", [True, 1j, [1.0, 2.0], float("nan")])
def test_validation_rejects_non_real_or_non_scalar_array(create_array, value):
    with pytest.raises((TypeError, ValueError), match="initial_lr must be"):
        CosineDecayScheduler(create_array(value), 100)
    with pytest.raises((TypeError, ValueError), match=r"step \(epoch\) must be"):
        CosineDecayScheduler(0.1, 100).lr_at(create_array(value))


def test_asdict_loads_with_default_torch_load(create_array):
    schedule = CosineDecayScheduler(create_array(0.5), 10, cycles=float("inf"))
    torch.save(asdict(schedule), "kwargs.pt")
    assert CosineDecayScheduler(**torch.load("kwargs.pt")) == schedule
