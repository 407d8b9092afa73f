"""Replay validation rules on recorded runs, and report how often each confirms a gain.

    python benchmarks/replay.py TABLE...

Each TABLE is a CSV file of runs with several seeds, as `miptrack import` takes it. A replay draws
ten validation instances, and pairs the default with another configuration whose times are scaled
to a known true speed-up. So the noise, and its dependence on the instance, are those of real runs.
The search is taken to have overestimated every speed-up by half.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tracker.cli.output import format_table
from tracker.evaluation.gain_test import REFERENCE_CAP_FACTOR, GainTest

INSTANCE_COUNT, SEED_COUNT = 10, 3
TRUE_SPEEDUPS = (1.0, 1.5, 2.0, 3.0)
SEARCH_BIAS = 1.5
SECONDS_RANGE = (2, 30)
"""Instances are used if the default's median time is in this range."""
MIN_SOLVED_SHARE = 0.95
"""Configurations are used if they solve this share of those instances."""


@dataclass(frozen=True)
class Rule:
    is_sequential: bool = True
    cap_factor: float = math.inf
    is_variance_pooled: bool = False
    is_mean_pooled: bool = False
    """Whether the search's estimate, up to `SEARCH_BIAS`, counts as one more case."""


RULES = {
    "t-test at the end": Rule(is_sequential=False),
    "sequential": Rule(),
    "and capped": Rule(cap_factor=REFERENCE_CAP_FACTOR),
    "and pooled variance (used)": Rule(cap_factor=REFERENCE_CAP_FACTOR, is_variance_pooled=True),
    "and pooled mean": Rule(True, REFERENCE_CAP_FACTOR, True, is_mean_pooled=True),
}


def load_pairs(path: Path) -> Iterator[np.ndarray]:
    """Yield log seconds by policy (default, other), instance and seed, with equal means."""
    runs = pd.read_csv(path)
    defaults = runs[runs["configuration"] == "default"].groupby("instance")["seconds"].median()
    runs = runs[runs["instance"].map(defaults).between(*SECONDS_RANGE)]
    solved_shares = (runs["status"] == "optimal").groupby(runs["configuration"]).mean()
    table = runs.pivot_table("seconds", "instance", ["configuration", "seed"])
    for name in solved_shares.index[solved_shares >= MIN_SOLVED_SHARE].drop("default"):
        pair = table[["default", name]].dropna().to_numpy().clip(0.1)
        log_seconds = np.stack(np.hsplit(np.log(pair), 2))
        log_seconds[1] += log_seconds[0].mean() - log_seconds[1].mean()
        yield log_seconds


def replay_validation(
    rule: Rule, pair: np.ndarray, speedup: float, budget_runs: float, rng: np.random.Generator
) -> tuple[bool, float]:
    """Return whether `rule` confirms the gain, and the time used as a number of default runs."""
    noise_std = math.sqrt(pair.var(axis=2, ddof=1).mean()) if rule.is_variance_pooled else None
    test = GainTest(noise_std=noise_std)
    instances = rng.choice(pair.shape[1], INSTANCE_COUNT, replace=False)
    default, candidate = np.exp(rng.permuted(pair[:, instances], axis=2)[:, :, :SEED_COUNT])
    unit_seconds = np.exp(pair[0]).mean()
    candidate /= speedup
    default = np.minimum(default, rule.cap_factor * candidate)
    sums, counts, used_runs = np.zeros(INSTANCE_COUNT), np.zeros(INSTANCE_COUNT), 0.0
    for seed, instance in np.ndindex(SEED_COUNT, INSTANCE_COUNT):
        used_runs += (default[instance, seed] + candidate[instance, seed]) / unit_seconds
        sums[instance] += math.log(default[instance, seed] / candidate[instance, seed])
        counts[instance] += 1
        gains = sums[counts > 0] / counts[counts > 0]
        if rule.is_mean_pooled:
            gains = np.append(gains, math.log(SEARCH_BIAS))
        is_decided = rule.is_sequential and (
            test.is_confirmed_early(gains, INSTANCE_COUNT) or test.is_futile(gains)
        )
        if is_decided or used_runs >= budget_runs:
            break
    return test.is_confirmed(gains), used_runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--replays", type=int, default=2000)
    parser.add_argument(
        "--budget", type=float, default=30, help="time for validation, as a number of default runs"
    )
    arguments = parser.parse_args()
    for path in arguments.tables:
        pairs, rows = list(load_pairs(path)), []
        for name, rule in RULES.items():
            rows.append([name])
            for speedup in TRUE_SPEEDUPS:
                rng = np.random.default_rng(0)
                results = [
                    replay_validation(rule, pairs[i % len(pairs)], speedup, arguments.budget, rng)
                    for i in range(arguments.replays)
                ]
                confirmed_share, used_runs = np.mean(results, axis=0)
                rows[-1].append(f"{confirmed_share:.1%} in {used_runs:.0f}")
        stds = [(pair[0, :, 0] - pair[1, :, 1]).std() for pair in pairs]
        print(f"{path}: {len(pairs)} configurations, standard deviation {np.median(stds):.2f}")
        print(format_table(["confirmed, in default runs", *map("{}×".format, TRUE_SPEEDUPS)], rows))


if __name__ == "__main__":
    main()
