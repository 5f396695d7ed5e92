"""The README's CosineLR under Lightning Fabric."""

import pytest
from lightning import Fabric
from reference import approx_group_lrs, compute_expected_lrs
from training_script import CosineLR, create_script_with_group_lrs


@pytest.mark.parametrize("is_positional", [True, False])
def test_fabric_saves_and_resumes(recorded_lrs, convert_lr, is_positional):
    """By position, Fabric wraps the scheduler in a subclass, which __slots__ breaks."""
    fabric = Fabric(accelerator="cpu")

    def set_up_script():
        script = create_script_with_group_lrs(convert_lr(0.1))
        scheduler = CosineLR(script.optimizer, 20)
        args, kwargs = [script.model, script.optimizer], {"scheduler": scheduler}
        if is_positional:
            args.append(kwargs.pop("scheduler"))
        _, script.optimizer, script.scheduler = fabric.setup(*args, **kwargs)
        return script

    original, resumed = set_up_script(), set_up_script()
    original.train_with_scheduler(original.scheduler, 6)
    fabric.save("last.ckpt", vars(original))
    fabric.load("last.ckpt", vars(resumed))
    resumed.train_with_scheduler(resumed.scheduler, 14)
    assert recorded_lrs == approx_group_lrs(compute_expected_lrs(0.1, 20), 1, 0.1)
