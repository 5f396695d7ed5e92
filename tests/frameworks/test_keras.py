"""The README's Keras schedule.

Batch i has a gradient of 1 on weight i only, so SGD decreases that weight by the
learning rate of step i.
"""

import math
from pathlib import Path

import keras
import numpy as np
import pytest
from readme import find_inline_code, load_recipe, run_recipe
from reference import approx_relative, compute_expected_lrs

RECIPE = run_recipe("class Cosine(", rate_table=load_recipe("rate_table"))
ONE_HOT = np.eye(24, dtype="float32")
PEAK_LR = 2e-5
FLOAT32_TOLERANCE = 2**-24
RESTART_KWARGS = {
    "T_max": 8,
    "min_lr": 2e-6,
    "warmup": 3,
    "cycles": math.inf,
    "T_mult": 2,
    "warmup_lr": 1e-6,
    "peak_mult": 0.5,
}


@keras.saving.register_keras_serializable()
def output_as_loss(target, output):
    return output


def create_schedule(total_steps=24):
    namespace = {"total_steps": total_steps, "peak_lr": PEAK_LR}
    return eval(
        find_inline_code("learning_rate=Cosine(").split("=", 1)[1], RECIPE | namespace
    )


def create_model(learning_rate, steps_per_execution=1, **options):
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((24,)), dense])
    optimizer = keras.optimizers.SGD(learning_rate, **options)
    model.compile(optimizer, output_as_loss, steps_per_execution=steps_per_execution)
    return model


def fit_model(model, rows=ONE_HOT, **options):
    model.fit(rows, rows[:, :1], batch_size=1, shuffle=False, verbose=0, **options)
    return (-model.get_weights()[0][:, 0]).tolist()


def fit_with_save_and_load(model):
    fit_model(model, ONE_HOT[:11])
    model.save("last.keras")
    return fit_model(keras.saving.load_model("last.keras"), ONE_HOT[11:])


@pytest.mark.parametrize("train_model", [fit_model, fit_with_save_and_load])
@pytest.mark.parametrize(
    "options",
    [{}, {"steps_per_execution": 4}, {"gradient_accumulation_steps": 3}],
    ids=str,
)
def test_keras_schedule_matches_builtin_cosine_decay(train_model, options):
    reference = keras.optimizers.schedules.CosineDecay(PEAK_LR, 24)
    # Keras computes 1 + cos in float32, so its last value has 5 significant digits.
    expected = approx_relative(
        train_model(create_model(reference, **options)), rel=2e-5
    )
    assert train_model(create_model(create_schedule(), **options)) == expected


def test_keras_schedule_spans_run_with_gradient_accumulation():
    namespace = {"epochs": 4, "batches_per_epoch": 16}
    exec(find_inline_code("total_steps = "), namespace)
    model = create_model(
        create_schedule(namespace["total_steps"]), gradient_accumulation_steps=4
    )
    weight_decrements = fit_model(model, ONE_HOT[:16], epochs=4)
    # Every 4th batch applies the mean of 4 gradients, at that batch's learning rate.
    lrs = np.reshape(compute_expected_lrs(PEAK_LR, 64)[3::4], (4, 4))
    assert weight_decrements[:16:4] == approx_relative(
        list(lrs.sum(axis=0) / 4), rel=1e-6
    )


def test_keras_schedule_round_trips_every_argument():
    learning_rate = RECIPE["Cosine"](24, initial_lr=PEAK_LR, **RESTART_KWARGS)
    recorded_lrs = fit_with_save_and_load(create_model(learning_rate))
    assert recorded_lrs == approx_relative(
        compute_expected_lrs(PEAK_LR, 24, **RESTART_KWARGS), rel=FLOAT32_TOLERANCE
    )


def test_keras_schedule_resumes_from_0_2_file():
    # Saved after 11 batches. Every release must load it. Never regenerate it.
    model = keras.saving.load_model(Path(__file__).with_name("saved_by_0_2.keras"))
    recorded_lrs = fit_model(model, ONE_HOT[11:])
    assert recorded_lrs == approx_relative(
        compute_expected_lrs(PEAK_LR, 24, **RESTART_KWARGS), rel=FLOAT32_TOLERANCE
    )


@pytest.mark.parametrize("total_steps", [2.4e1, np.ceil(23.5), np.int64(24)], ids=repr)
def test_keras_schedule_accepts_non_int_steps(total_steps):
    recorded_lrs = fit_with_save_and_load(create_model(create_schedule(total_steps)))
    assert recorded_lrs == approx_relative(
        compute_expected_lrs(PEAK_LR, 24), rel=FLOAT32_TOLERANCE
    )


def test_keras_file_with_rejected_config_loads_uncompiled():
    learning_rate = RECIPE["Cosine"](8, initial_lr=PEAK_LR)
    learning_rate.config["cycles"] = 3  # The 0.2 class accepted this.
    model = create_model(learning_rate)
    fit_model(model)
    model.save("invalid_config.keras")
    with pytest.raises(ValueError, match="cycles=3 requires T_max"):
        keras.saving.load_model("invalid_config.keras")
    loaded = keras.saving.load_model("invalid_config.keras", compile=False)
    assert loaded.get_weights()[0].tolist() == model.get_weights()[0].tolist()


def test_keras_schedule_equals_min_lr_after_steps():
    recorded_lrs = fit_model(
        create_model(RECIPE["Cosine"](10, initial_lr=PEAK_LR, min_lr=2e-6))
    )
    assert recorded_lrs == approx_relative(
        compute_expected_lrs(PEAK_LR, 24, T_max=10, min_lr=2e-6), rel=FLOAT32_TOLERANCE
    )


@pytest.mark.parametrize("convert", [float, np.float32, keras.ops.convert_to_tensor])
@pytest.mark.parametrize(("step", "expected"), [(30.0, 0.1), (30.5, 0.1), (1e10, 0)])
def test_keras_schedule_accepts_float_step(convert, step, expected):
    lr = RECIPE["Cosine"](60, initial_lr=0.2)(convert(step))
    assert float(lr) == approx_relative(expected, rel=FLOAT32_TOLERANCE)
