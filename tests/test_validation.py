"""Conversion and validation of constructor arguments and steps."""

import math
import traceback
from dataclasses import astuple
from decimal import Decimal
from fractions import Fraction
from functools import partial

import pytest

from cosine_decay import CosineDecayScheduler


class Scalar:
    """A stub of a NumPy or torch scalar, whose float() converts True to 1.0."""

    def __init__(self, value):
        self.value = value

    def item(self):
        return self.value

    def __float__(self):
        return float(self.value)


class Matrix(Scalar):
    def __repr__(self):
        return "array([[1, 2],\n       [3, 4]])"


class Tensor(Scalar):
    """A stub of a torch tensor with several elements."""

    def item(self):
        raise RuntimeError("a Tensor with 2 elements cannot be converted to Scalar")


VALID_KWARGS = {
    "initial_lr": 0.5,
    "T_max": 100,
    "min_lr": 0.125,
    "warmup": 10,
    "warmup_lr": 0.25,
    "cycles": 3,
    "T_mult": 2.0,
    "peak_mult": 0.5,
}
NON_NUMERIC_CASES = [
    (None, TypeError),
    (True, TypeError),
    (Scalar(True), TypeError),
    ([1], TypeError),
    (Tensor([1, 2]), ValueError),
    (1j, TypeError),
    ("", ValueError),
    ("0,1", ValueError),
]
METHODS = ["lr_at", "factor_at", "get_lr"]


def get_error_message(error_type, name, value):
    with pytest.raises(error_type) as exc_info:
        CosineDecayScheduler(**{**VALID_KWARGS, name: value})
    message = str(exc_info.value)
    assert message.startswith(f"{name} must be ")
    assert f"got {value!r}" in message
    return message


@pytest.mark.parametrize(
    "convert", [float, str, Decimal, Fraction, Scalar, " {:e}\n".format]
)
def test_constructor_converts_arguments_to_builtin_numbers(convert):
    schedule = CosineDecayScheduler(
        **{name: convert(value) for name, value in VALID_KWARGS.items()}
    )
    assert repr(astuple(schedule)) == repr(tuple(VALID_KWARGS.values()))


@pytest.mark.parametrize(
    ("name", "value"),
    [("warmup", 0.07 * 100), ("warmup", 0.03 * 1234), ("T_max", 1000 / 3)],
)
def test_constructor_preserves_fractional_step_counts(name, value):
    assert getattr(CosineDecayScheduler(**{**VALID_KWARGS, name: value}), name) == value


def test_constructor_accepts_only_three_positional_arguments():
    with pytest.raises(TypeError, match="positional"):
        CosineDecayScheduler(0.1, 100, 0.01, 10)


@pytest.mark.parametrize("cycles", [math.inf, "inf"], ids=repr)
def test_constructor_accepts_infinite_cycles(cycles):
    assert CosineDecayScheduler(0.1, 10, cycles=cycles).lr_at(10**6) == 0.1


@pytest.mark.parametrize("name", VALID_KWARGS)
@pytest.mark.parametrize(("value", "error_type"), NON_NUMERIC_CASES)
def test_constructor_rejects_non_numeric_argument(name, value, error_type):
    assert "a number" in get_error_message(error_type, name, value)


def test_constructor_rejects_float_overflow():
    with pytest.raises(ValueError, match="T_max must be a number, got 1000"):
        CosineDecayScheduler(0.1, 10**400)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (name, value)
        for name in VALID_KWARGS
        for value in (math.nan, -math.inf, math.inf)
        if (name, value) != ("cycles", math.inf)
    ],
)
def test_constructor_rejects_non_finite_argument(name, value):
    assert "finite" in get_error_message(ValueError, name, value)


@pytest.mark.parametrize(
    ("name", "value", "constraint"),
    [
        ("initial_lr", 0, "> 0"),
        ("initial_lr", -0.1, "> 0"),
        ("T_max", 0, ">= 1"),
        ("T_max", 0.5, ">= 1"),
        ("min_lr", -1e-9, ">= 0"),
        ("min_lr", 0.6, "initial_lr (0.5)"),
        ("warmup", -1, ">= 0"),
        ("warmup", 100, "< T_max (100)"),
        ("warmup", 0.1, "ratio * T_max"),
        ("warmup", 0.999, "ratio * T_max"),
        ("warmup_lr", -1e-9, ">= 0"),
        ("warmup_lr", 0.6, "initial_lr (0.5)"),
        ("cycles", 0, ">= 1"),
        ("cycles", 2.5, "an integer"),
        ("T_mult", 0.9, ">= 1"),
        ("peak_mult", 0, "> 0"),
        ("peak_mult", 1.1, "<= 1"),
    ],
)
def test_constructor_rejects_out_of_range_argument(name, value, constraint):
    assert constraint in get_error_message(ValueError, name, value)


@pytest.mark.parametrize(("name", "value"), [("T_mult", 2), ("peak_mult", 0.5)])
def test_constructor_rejects_multiplier_without_restarts(name, value):
    with pytest.raises(ValueError, match=f"{name} .* cycles is 1.* got {value}"):
        CosineDecayScheduler(0.1, 100, **{name: value})


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("step", [0, 5, 10, 40, 100, 150, 10**6])
def test_methods_return_same_float_for_any_step_type(method, step):
    compute_lr = getattr(CosineDecayScheduler(**VALID_KWARGS), method)
    lrs = [
        compute_lr(convert(step)) for convert in (int, float, str, Decimal, Fraction)
    ]
    assert {(type(lr), lr) for lr in lrs} == {(float, lrs[0])}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("step", "error_type"),
    [
        *NON_NUMERIC_CASES,
        (-1.0, ValueError),
        (-1e-300, ValueError),
        (math.nan, ValueError),
        (-math.inf, ValueError),
        (math.inf, ValueError),
    ],
)
def test_methods_reject_invalid_step(method, step, error_type):
    with pytest.raises(error_type, match=r"step \(epoch\) must be") as exc_info:
        getattr(CosineDecayScheduler(**VALID_KWARGS), method)(step)
    assert str(exc_info.value).endswith(f"got {step!r}")


@pytest.mark.parametrize("method", METHODS)
def test_methods_reject_negative_integer_step(method):
    with pytest.raises(ValueError, match=r"step \(epoch\) must be .*>= 0, got -1"):
        getattr(CosineDecayScheduler(**VALID_KWARGS), method)(-1)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(list(range(100_000)), id="list"),
        pytest.param("x" * 100_000, id="string"),
        pytest.param("9" * 10**6, id="digits"),
        pytest.param("-1" + " " * 100_000, id="padded number"),
        pytest.param(-(10**300), id="long number"),
        pytest.param(Matrix([]), id="matrix"),
        pytest.param(Matrix(-1), id="negative matrix"),
    ],
)
def test_error_message_truncates_large_value(value):
    lr_at = CosineDecayScheduler(0.1, 100).lr_at
    for function in (lr_at, partial(CosineDecayScheduler, 0.1)):
        with pytest.raises((TypeError, ValueError), match="got ") as exc_info:
            function(value)
        [line] = str(exc_info.value).splitlines()
        assert len(line) < 140
        assert len("".join(traceback.format_exception(exc_info.value))) < 5000
