"""The README's optax schedule."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from readme import find_inline_code, load_recipe, run_recipe
from reference import approx_relative, compute_expected_lrs


def record_lrs_under_jit(optimizer):
    state, update = optimizer.init(jnp.zeros(())), jax.jit(optimizer.update)
    recorded_lrs = []
    for _ in range(24):
        updates, state = update(jnp.ones(()), state)
        recorded_lrs.append(-updates.item())
    return recorded_lrs


def create_schedule(total_steps):
    namespace = {
        "rate_table": load_recipe("rate_table"),
        "peak_lr": 2e-5,
        "min_lr": 2e-6,
    }
    return run_recipe("jnp.take", total_steps=total_steps, **namespace)["learning_rate"]


@pytest.mark.parametrize("total_steps", [18, 1e4, np.ceil(17.5)], ids=repr)
@pytest.mark.parametrize(
    "sgd", [optax.sgd, optax.inject_hyperparams(optax.sgd)], ids=["plain", "injected"]
)
def test_optax_schedule_works_under_jit_and_after_steps(sgd, total_steps):
    expected = compute_expected_lrs(2e-5, 24, T_max=total_steps, min_lr=2e-6)
    assert record_lrs_under_jit(sgd(create_schedule(total_steps))) == approx_relative(
        expected, rel=2**-24
    )


def test_optax_schedule_spans_run_with_gradient_accumulation():
    namespace = {"epochs": 4, "batches_per_epoch": 6, "accumulation_steps": 5}
    total_steps = eval(find_inline_code("epochs * batches_per_epoch //"), namespace)
    recorded_lrs = record_lrs_under_jit(
        optax.MultiSteps(optax.sgd(create_schedule(total_steps)), 5)
    )
    assert recorded_lrs[4::5] == approx_relative(
        compute_expected_lrs(2e-5, 4, min_lr=2e-6), rel=2**-24
    )


def test_optax_schedule_matches_builtin_cosine_decay():
    expected = record_lrs_under_jit(
        optax.sgd(optax.cosine_decay_schedule(2e-5, 18, 0.1))
    )
    assert record_lrs_under_jit(optax.sgd(create_schedule(18))) == approx_relative(
        expected, rel=5e-7
    )


@pytest.mark.parametrize(("step", "expected"), [(30.0, 1.1e-5), (1e10, 2e-6)])
def test_optax_schedule_accepts_float_step(step, expected):
    assert float(create_schedule(60)(step)) == approx_relative(expected, rel=2**-24)


def test_optax_schedule_joins_at_float_boundary():
    joined = optax.join_schedules(
        [optax.constant_schedule(2e-5), create_schedule(60)], [1e3]
    )
    lrs = jax.jit(jax.vmap(joined))(jnp.arange(998, 1060))
    expected = [2e-5, 2e-5, *compute_expected_lrs(2e-5, 60, min_lr=2e-6)]
    assert lrs.tolist() == approx_relative(expected, rel=2**-24)
