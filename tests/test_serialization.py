"""Immutability, copying and serialization of a schedule."""

import copy
import pickle
from dataclasses import FrozenInstanceError, asdict, dataclass, replace

import pytest
from reference import approx_relative

from cosine_decay import CosineDecayScheduler

SCHEDULE = CosineDecayScheduler(0.9, 14, 0.1, warmup=4, cycles=3, T_mult=2)
# A stored format that every release must load. Never regenerate it.
STORED_PICKLE = (
    b"ccopy_reg\n_reconstructor\np0\n(ccosine_decay\nCosineDecayScheduler\np1\n"
    b"c__builtin__\nobject\np2\nNtp3\nRp4\n(dp5\nVinitial_lr\np6\nF0.9\nsVT_max\np7\n"
    b"I14\nsVmin_lr\np8\nF0.1\nsVwarmup\np9\nI4\nsVwarmup_lr\np10\nF0.0\nsVcycles\n"
    b"p11\nI3\nsVT_mult\np12\nF2.0\nsVpeak_mult\np13\nF1.0\nsb."
)
STORED_DICT = {
    "initial_lr": 0.9,
    "T_max": 14,
    "min_lr": 0.1,
    "warmup": 4,
    "warmup_lr": 0.0,
    "cycles": 3,
    "T_mult": 2.0,
    "peak_mult": 1.0,
}


class PlainSubclass(CosineDecayScheduler):
    def __init__(self, epochs):
        super().__init__(0.1, 10 * epochs)
        self.scale = 8


@dataclass(frozen=True)
class DataclassSubclass(CosineDecayScheduler):
    name: str = "run"
    hold_steps: int = 5


def test_stored_dict_loads():
    assert CosineDecayScheduler(**STORED_DICT) == SCHEDULE


def test_instance_dict_contains_only_fields():
    assert vars(SCHEDULE) == STORED_DICT


@pytest.mark.parametrize(
    "clone",
    [copy.copy, copy.deepcopy, lambda schedule: pickle.loads(pickle.dumps(schedule))],
)
@pytest.mark.parametrize(
    "original", [PlainSubclass(3), DataclassSubclass(0.1, 30, name="a")]
)
def test_copy_preserves_subclass_attributes(original, clone):
    copied = clone(original)
    assert (type(copied), vars(copied)) == (type(original), vars(original))
    assert copied.lr_at(15) == approx_relative(0.05)


def test_subclass_converts_only_inherited_fields():
    schedule = DataclassSubclass("0.1", 1e2)
    assert (
        repr((schedule.initial_lr, schedule.T_max, schedule.name, schedule.hold_steps))
        == "(0.1, 100, 'run', 5)"
    )


def test_asdict_round_trip():
    rebuilt = CosineDecayScheduler(**asdict(SCHEDULE))
    assert rebuilt == SCHEDULE
    assert hash(rebuilt) == hash(SCHEDULE)


@pytest.mark.parametrize(
    "data", [pickle.dumps(SCHEDULE), STORED_PICKLE], ids=["new", "stored"]
)
def test_pickle_round_trip(data):
    loaded = pickle.loads(data)
    assert loaded == SCHEDULE
    assert loaded.lr_at(24) == approx_relative(0.5)


def test_schedule_is_frozen():
    with pytest.raises(FrozenInstanceError):
        SCHEDULE.T_max = 20


def test_replace_revalidates():
    assert replace(SCHEDULE, T_max=104).lr_at(54) == approx_relative(0.5)
    with pytest.raises(ValueError, match="warmup"):
        replace(SCHEDULE, T_max=4)


def test_schedule_is_not_callable():
    assert not callable(SCHEDULE)
