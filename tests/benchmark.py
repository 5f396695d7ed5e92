"""Benchmark the schedule's methods and the PyTorch recipes against the fastest peers.

The methods are compared with transformers' lambdas and timm's _get_lr, which do not
write to the optimizer. The README has the command.

The methods run at each of T_MAX_VALUES, and the recipes with float learning rates in
each of GROUP_COUNTS. Each time is the minimum of SAMPLE_COUNT interleaved samples.
"""

import math
import platform
import timeit
import warnings
from collections import defaultdict
from dataclasses import asdict, replace
from importlib import metadata

import torch
from readme import load_recipe
from timm.scheduler import CosineLRScheduler
from torch.optim.lr_scheduler import CosineAnnealingLR, CosineAnnealingWarmRestarts
from transformers import optimization

from cosine_decay import CosineDecayScheduler

T_MAX_VALUES = (100, 10**4, 10**9)
GROUP_COUNTS = (2, 30)
SAMPLE_COUNT, CALLS_PER_SAMPLE = 60, 2000
PEERS = ("timm", "torch", "transformers", "transformers wsd")
RATIOS = [
    ("fastest peer", "lr_at"),
    ("fastest peer", "factor_at"),
    ("get_lr", "rounded formula"),
    ("fastest peer", "set_lr"),
    ("fastest peer", "CosineLR"),
    ("torch", "CosineLR"),
    ("transformers", "CosineLR"),
]


def evaluate_formula(step, initial_lr, T_max, min_lr):
    return min_lr + 0.5 * (initial_lr - min_lr) * (1 + math.cos(step * math.pi / T_max))


def create_optimizer(schedule, group_count):
    groups = [{"params": torch.zeros(1)} for _ in range(group_count)]
    return torch.optim.SGD(groups, lr=schedule.initial_lr)


def create_timm_scheduler(schedule, group_count=1):
    return CosineLRScheduler(
        create_optimizer(schedule, group_count),
        schedule.T_max - schedule.warmup,
        schedule.min_lr,
        cycle_mul=schedule.T_mult,
        cycle_decay=schedule.peak_mult,
        cycle_limit=schedule.cycles,
        warmup_t=schedule.warmup,
        warmup_prefix=True,
        t_in_epochs=False,
    )


def create_transformers_schedulers(schedule, group_count=1):
    """Yield (label, scheduler) for each scheduler that is equivalent to schedule."""
    warmup, decay_steps = schedule.warmup, schedule.T_max - schedule.warmup
    if schedule.cycles == 1:
        cosine = optimization.get_cosine_schedule_with_warmup(
            create_optimizer(schedule, group_count), warmup, schedule.T_max
        )
        wsd = optimization.get_wsd_schedule(
            create_optimizer(schedule, group_count),
            warmup,
            decay_steps,
            num_stable_steps=0,
        )
        yield "transformers", cosine
        yield "transformers wsd", wsd
    elif schedule.T_mult == schedule.peak_mult == 1:
        total_steps = warmup + schedule.cycles * decay_steps
        restarts = optimization.get_cosine_with_hard_restarts_schedule_with_warmup(
            create_optimizer(schedule, group_count),
            warmup,
            total_steps,
            schedule.cycles,
        )
        yield "transformers", restarts


def generate_method_calls(schedule, step):
    """Yield (label, statement, namespace) for each call that computes the LR."""
    for method in ("lr_at", "factor_at", "get_lr"):
        yield method, f"schedule.{method}({step})", {"schedule": schedule}
    yield "timm", f"timm._get_lr({step})", {"timm": create_timm_scheduler(schedule)}
    for label, peer in create_transformers_schedulers(schedule):
        yield label, f"lr_lambda({step})", {"lr_lambda": peer.lr_lambdas[0]}
    if schedule.warmup < step < schedule.T_max:
        decay_steps = schedule.T_max - schedule.warmup
        args = (
            step - schedule.warmup,
            schedule.initial_lr,
            decay_steps,
            schedule.min_lr,
        )
        namespace = {"evaluate_formula": evaluate_formula}
        yield "rounded formula", f"round(evaluate_formula{args}, 4)", namespace


def generate_update_calls(schedule, step, group_count):
    """Yield (label, statement, namespace) for each call that updates param groups."""
    namespace = {
        "schedule": schedule,
        "set_lr": load_recipe("set_lr"),
        "optimizer": create_optimizer(schedule, group_count),
        "timm": create_timm_scheduler(schedule, group_count),
    }
    yield "set_lr", f"set_lr(optimizer, schedule.lr_at({step}))", namespace
    yield "timm", f"timm.step_update({step})", namespace

    schedulers = dict(create_transformers_schedulers(schedule, group_count))
    kwargs = asdict(schedule)
    del kwargs["initial_lr"]
    schedulers["CosineLR"] = load_recipe("CosineLR")(
        create_optimizer(schedule, group_count), 2 * step, **kwargs
    )
    # torch has no warmup, no peak_mult, and only an integer T_mult.
    optimizer = create_optimizer(schedule, group_count)
    if schedule.cycles == 1 and step > schedule.warmup:
        schedulers["torch"] = CosineAnnealingLR(
            optimizer, schedule.T_max, schedule.min_lr
        )
    elif schedule.cycles > 1 and schedule.peak_mult == 1:
        schedulers["torch"] = CosineAnnealingWarmRestarts(
            optimizer, schedule.T_max, int(schedule.T_mult), schedule.min_lr
        )
    for label, scheduler in schedulers.items():
        scheduler.optimizer.step()  # Otherwise torch warns about the call order.
        scheduler.last_epoch = step
        yield label, "scheduler.step()", {"scheduler": scheduler}


def generate_phases(T_max):
    """Yield (phase, schedule, an integer step in that phase)."""
    warmup = T_max // 5
    decay_steps = T_max - warmup
    schedule = CosineDecayScheduler(0.1, T_max, 0.001, warmup=warmup)
    yield "warmup", schedule, warmup // 2
    yield "decay", schedule, warmup + decay_steps * 3 // 7
    yield "decay, lr < 0.005", schedule, warmup + decay_steps * 9 // 10
    yield "after T_max", schedule, 2 * T_max
    for T_mult, peak_mult in ((1, 1), (2, 1), (1.1, 0.95)):
        restarts = replace(schedule, cycles=30, T_mult=T_mult, peak_mult=peak_mult)
        progress = sum(T_mult**index for index in range(20)) + 0.4 * T_mult**20
        step = warmup + int(decay_steps * progress)
        yield f"cycle 20, {T_mult=}, {peak_mult=}", restarts, step


def generate_cases():
    """Yield (table, column, the calls to compare in that column)."""
    for step_type, offset in (("int", 0), ("float", 0.5)):
        for T_max in T_MAX_VALUES:
            for phase, schedule, step in generate_phases(T_max):
                calls = generate_method_calls(schedule, step + offset)
                yield f"method: {phase}", f"{step_type} {T_max:.0e}", calls
    # Each step() increments last_epoch, which must stay within the phase.
    for phase, schedule, step in generate_phases(20 * SAMPLE_COUNT * CALLS_PER_SAMPLE):
        for group_count in GROUP_COUNTS:
            calls = generate_update_calls(schedule, step, group_count)
            yield f"update: {phase}", f"{group_count} groups", calls


def measure_times():
    """Return {table: {label: {column: nanoseconds}}}, the minimum over all samples."""
    min_times = defaultdict(lambda: defaultdict(dict))
    timers = [
        (min_times[table][label], column, timeit.Timer(statement, globals=namespace))
        for table, column, calls in generate_cases()
        for label, statement, namespace in calls
    ]
    for _ in range(SAMPLE_COUNT):
        for times, column, timer in timers:
            sample = timer.timeit(CALLS_PER_SAMPLE) / CALLS_PER_SAMPLE * 1e9
            times[column] = min(sample, times.get(column, math.inf))
    return min_times


def print_row(label, values, spec=""):
    print(f"{label:<46}" + "".join(f"{value:>12{spec}}" for value in values))


def main():
    warnings.simplefilter("error", RuntimeWarning)  # A warning would distort the times.
    print(f"Python {platform.python_version()} on {platform.machine()}")
    for name in ("timm", "torch", "transformers"):
        print(name, metadata.version(name))
    print("Times are ns per call. A method's columns give the step's type and T_max.")
    for table, times in measure_times().items():
        print()
        print_row(table, times["timm"].keys())
        rows = {label: list(columns.values()) for label, columns in times.items()}
        for label, row in rows.items():
            print_row(f"  {label}", row, ".0f")
        peers = [rows[label] for label in PEERS if label in rows]
        rows["fastest peer"] = list(map(min, zip(*peers, strict=True)))
        for numerator, denominator in RATIOS:
            if numerator in rows and denominator in rows:
                pairs = zip(rows[numerator], rows[denominator], strict=True)
                ratios = [first / second for first, second in pairs]
                print_row(f"    {numerator} / {denominator}", ratios, ".2f")


if __name__ == "__main__":
    main()
