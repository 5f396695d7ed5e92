# SPDX-License-Identifier: MIT
"""The cosine learning-rate schedule, with optional warmup and warm restarts.

This is cosine_decay 0.6.4. It needs only the standard library: copy it anywhere,
under any name.

The schedule is from Loshchilov and Hutter, "SGDR: Stochastic Gradient Descent with
Warm Restarts", arXiv 1608.03983.
"""

import dataclasses
import math
import warnings
from typing import Any, SupportsFloat

# Below this, rounding to 4 decimal places can change a learning rate by over 1%.
_SMALL_LR_THRESHOLD = 0.005


@dataclasses.dataclass(frozen=True)
class CosineDecayScheduler:
    """Cosine decay of the learning rate from initial_lr to min_lr, constant after.

    It is stateless: to resume training, pass the current step. It is not callable,
    because LambdaLR(optimizer, schedule) would square the learning rate.

    >>> schedule = CosineDecayScheduler(0.1, 100)
    >>> [schedule.get_lr(epoch) for epoch in (0, 25, 50, 100, 500)]
    [0.1, 0.0854, 0.05, 0.0, 0.0]

    Args:
        initial_lr: Peak learning rate, at the start of the decay.
        T_max: Step at which the first cycle ends, including the warmup.
        min_lr: Minimum learning rate, at the end of each cycle.
        warmup: Number of linear warmup steps before the first cycle.
        warmup_lr: Learning rate at the start of the warmup.
        cycles: Number of cycles, or math.inf. Each after the first is a warm restart.
        T_mult: Multiplier of the cycle length at each restart.
        peak_mult: Multiplier of the amplitude (peak minus min_lr) at each restart.
    """

    initial_lr: float
    T_max: float
    min_lr: float = 0.0
    _: dataclasses.KW_ONLY
    warmup: float = 0
    warmup_lr: float = 0.0
    cycles: float = 1
    T_mult: float = 1
    peak_mult: float = 1

    def lr_at(self, step: SupportsFloat) -> float:
        """Return the unrounded learning rate. step is 0-based and may be fractional."""
        if type(step) is not int or step < 0:  # Fast path: an int >= 0 is valid.
            if type(step) is not float:
                step = _convert_to_float("step (epoch)", step)
            if not 0.0 <= step < math.inf:
                raise ValueError(_format_error("step (epoch)", "finite and >= 0", step))

        peak_lr, warmup = self.initial_lr, self.warmup
        if step < warmup:
            return self.warmup_lr + (peak_lr - self.warmup_lr) * (step / warmup)

        min_lr = self.min_lr
        if self.cycles > 1:
            peak_lr, cycle_step, cycle_length = self._locate_cycle(step)
        else:
            cycle_step, cycle_length = step - warmup, self.T_max - warmup
        if cycle_step >= cycle_length:
            return min_lr

        # Reordering these operations would change how get_lr rounds ties.
        cosine_factor = 0.5 * (1.0 + math.cos(cycle_step * math.pi / cycle_length))
        if cosine_factor == 1.0:  # The sum below can differ from peak_lr by 1 ULP.
            return peak_lr
        return min_lr + (peak_lr - min_lr) * cosine_factor

    def factor_at(self, step: SupportsFloat) -> float:
        """Return lr_at(step) / initial_lr, the multiplier for PyTorch's LambdaLR."""
        return self.lr_at(step) / self.initial_lr

    def get_lr(self, epoch: SupportsFloat) -> float:
        """Return the learning rate rounded to 4 decimal places. To train, use lr_at.

        Warns if rounding changes a small value and the schedule needs more precision.
        """
        lr = self.lr_at(epoch)
        rounded_lr = round(lr, 4)
        if lr < _SMALL_LR_THRESHOLD and rounded_lr != lr and self._needs_precision():
            warnings.warn(
                # Python deduplicates by message, so each (initial_lr, min_lr) warns.
                "get_lr rounds to 4 decimal places, insufficient precision for "
                f"initial_lr={self.initial_lr} and min_lr={self.min_lr}; "
                "use lr_at for the unrounded learning rate",
                RuntimeWarning,
                stacklevel=2,
            )
        return rounded_lr

    def _locate_cycle(self, step: float) -> tuple[float, float, float]:
        """Return (peak_lr, cycle_step, cycle_length) of the cycle containing step."""
        cycle_length = self.T_max - self.warmup
        # progress is in units of the first cycle's length. The relative tolerance of
        # 1e-13 prevents rounding error from delaying a restart by one step.
        progress = ((1 + 1e-13) * step - self.warmup) / cycle_length
        if self.T_mult == 1.0:
            cycle_index = math.floor(progress)
            cycle_start = cycle_index * cycle_length
        else:  # The cycle lengths form a geometric series.
            growth = self.T_mult - 1.0
            cycle_index = math.floor(math.log1p(progress * growth) / math.log1p(growth))
            cycle_start = (self.T_mult**cycle_index - 1.0) * cycle_length / growth
            cycle_length += cycle_start * growth

        if cycle_index >= self.cycles:  # step is after the last cycle.
            return self.min_lr, cycle_length, cycle_length
        peak_lr = self.initial_lr
        if self.peak_mult < 1.0 and cycle_index > 0:
            amplitude = (peak_lr - self.min_lr) * self.peak_mult**cycle_index
            peak_lr = self.min_lr + amplitude
        return peak_lr, step - self.warmup - cycle_start, cycle_length

    def _needs_precision(self) -> bool:
        """Return whether rounding can change a peak, or changes min_lr, by over 1%."""
        min_lr = self.min_lr
        amplitude = (self.initial_lr - min_lr) * self.peak_mult ** (self.cycles - 1)
        return (
            min_lr + amplitude < _SMALL_LR_THRESHOLD  # The last cycle's peak.
            or abs(math.remainder(min_lr, 1e-4)) > 0.01 * min_lr
        )

    def __post_init__(self) -> None:
        def check_field(name: str, is_valid: bool, constraint: str) -> None:
            if not is_valid:
                raise ValueError(_format_error(name, constraint, getattr(self, name)))

        for field in dataclasses.fields(CosineDecayScheduler):  # Skip subclass fields.
            name = field.name
            number = _convert_to_float(name, getattr(self, name))
            if name != "cycles" or number != math.inf:
                check_field(name, math.isfinite(number), "finite")
            if name in ("T_max", "warmup", "cycles") and number.is_integer():
                number = int(number)
            object.__setattr__(self, name, number)

        peak_lr, T_max, warmup = self.initial_lr, self.T_max, self.warmup
        lr_range = f">= 0 and <= initial_lr ({peak_lr})"
        ratio_hint = "0 or >= 1 (for a ratio, pass round(ratio * T_max))"
        is_valid_cycle_count = self.cycles % 1 == 0 or self.cycles == math.inf
        check_field("initial_lr", peak_lr > 0, "> 0")
        check_field("T_max", T_max >= 1, ">= 1")
        check_field("min_lr", 0 <= self.min_lr <= peak_lr, lr_range)
        check_field("warmup", 0 <= warmup < T_max, f">= 0 and < T_max ({T_max})")
        check_field("warmup", not 0 < warmup < 1, ratio_hint)
        check_field("warmup_lr", 0 <= self.warmup_lr <= peak_lr, lr_range)
        check_field("cycles", self.cycles >= 1, ">= 1")
        check_field("cycles", is_valid_cycle_count, "an integer or math.inf")
        check_field("T_mult", self.T_mult >= 1, ">= 1")
        check_field("peak_mult", 0 < self.peak_mult <= 1, "> 0 and <= 1")
        if self.cycles == 1:
            restart_hint = "1 when cycles is 1 (for restarts, pass cycles > 1)"
            check_field("T_mult", self.T_mult == 1, restart_hint)
            check_field("peak_mult", self.peak_mult == 1, restart_hint)


def _convert_to_float(name: str, value: Any) -> float:
    """Return a number, numeric string, NumPy scalar or 0-d tensor as a float."""
    try:
        scalar = value.item() if hasattr(value, "item") else value
        if isinstance(scalar, bool):
            raise TypeError("a bool is not a number")
        return float(scalar)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        # Suppress the context: float()'s message contains the untruncated string.
        raise error_type(_format_error(name, "a number", value)) from None


def _format_error(name: str, constraint: str, value: object) -> str:
    truncated_repr = " ".join(repr(value).split())[:80]
    return f"{name} must be {constraint}, got {truncated_repr}"
