"""The README's CosineLR shares its globals with the script that it is pasted into."""

import pytest
from readme import run_recipe
from reference import approx_group_lrs, compute_expected_lrs
from torch_helpers import assign_lr
from training_script import create_script_with_group_lrs

pytestmark = pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("array", "array = [1, 2]"),
        ("array", "import array"),
        ("array", "from numpy import array"),
        ("isclose", "from numpy import isclose"),
        ("isclose", "from torch import isclose"),
    ],
)


def test_recipe_preserves_earlier_global(name, statement):
    exec(statement, namespace := {})
    assert run_recipe("class CosineLR(", **namespace)[name] is namespace[name]


def test_recipe_ignores_later_global(recorded_lrs, name, statement):
    CosineLR = run_recipe("class CosineLR(", suffix=statement)["CosineLR"]
    original, resumed = create_script_with_group_lrs(), create_script_with_group_lrs()
    original.train_with_cosine_lr(CosineLR=CosineLR, stop_step=7)
    resumed.train_with_cosine_lr(original.save_checkpoint(), CosineLR)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.01, 20), 1, 0.1)
    assign_lr(resumed.optimizer, 0.5)  # Only a replaced "lr" is compared by value.
    with pytest.raises(ValueError, match="modified outside CosineLR"):
        resumed.scheduler.step()
