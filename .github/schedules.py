"""Plot the README's figure.

In a clone: pip install . matplotlib && python .github/schedules.py
"""

from pathlib import Path

import matplotlib.pyplot as plt

from cosine_decay import CosineDecayScheduler

PANELS = {
    "Plain decay": {"T_max": 1000},
    "Warmup": {"T_max": 1000, "warmup": 150},
    "Restarts": {"T_max": 150, "cycles": 3, "T_mult": 2, "peak_mult": 0.7},
}

figure, axes = plt.subplots(1, 3, figsize=(9, 2.4), sharey=True, layout="constrained")
for ax, (title, kwargs) in zip(axes, PANELS.items(), strict=True):
    schedule = CosineDecayScheduler(3e-4, min_lr=3e-5, **kwargs)
    ax.plot([schedule.lr_at(step) for step in range(1200)])
    ax.set(title=title, xlabel="step", ylim=(0, 3.2e-4))
axes[0].set_ylabel("learning rate")
# Opaque, so that it is legible on a dark background.
figure.savefig(Path(__file__).with_suffix(".png"), dpi=160, facecolor="white")
