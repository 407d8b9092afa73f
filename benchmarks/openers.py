"""Find a solver's openers: the configurations of the search's initial design.

A search runs on each family, starting from a few combinations of presets. Its incumbents are then
timed on each of these families. The output file stores the speed-ups of each opener, so that a
benchmark can exclude everything that was learned on one problem class. Entries of the file that
were found on other families are kept as they are.

    python benchmarks/openers.py DATA SOLVER [--families NAME...]
"""

import argparse
import json
import shutil
import tomllib
from functools import partial
from pathlib import Path
from typing import Any

from harness import (
    REALISTIC_GAPS,
    WORK_DIRECTORY,
    compute_charged_seconds,
    compute_shifted_mean,
    load_or_compute,
    open_campaign,
    record_configuration,
    run_requests,
    run_search,
    split_family_files,
)
from threadpoolctl import threadpool_limits

from tracker import generate
from tracker.ids import compute_content_id
from tracker.instances.generators import KINDS
from tracker.solvers import load_solver
from tracker.spaces.space import Settings

OUTPUT_DIRECTORY = WORK_DIRECTORY / "openers"
WORKER_COUNT = 2
GENERATED_SIZE, GENERATED_COUNT, TEST_COUNT = 0.85, 15, 3
GENERATED_SEARCH_SECONDS, REALISTIC_SEARCH_SECONDS = 20, 150
MIN_WEIGHT = 2
"""Parameters of lower weight mostly disable what is useless on one family, and do not transfer."""
_NO_SUB_MIPS = {
    f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost")
}
_SHORT_ROOT = {"separating/maxroundsroot": 3, "presolving/maxrestarts": 0}
PRESETS: dict[str, list[Settings]] = {
    "scip": [
        _SHORT_ROOT | {"heuristics": "fast", "extra_heuristic": "rens", "presolving": "fast"},
        {"separating": "fast", "heuristics": "fast", "presolving": "fast"},
        _SHORT_ROOT | {"reliability": "low", "separating/maxrounds": 0},
        {"separating": "off", "heuristics": "off", "presolving": "fast"},
        {"heuristics": "fast", "presolving/maxrestarts": 0, "reliability": "none"},
        {"separating/aggregation/freq": -1, "heuristics/rens/bestsollimit": 1},
    ],
    "highs": [
        _NO_SUB_MIPS | {"mip_allow_restart": False, "mip_pscost_minreliable": 0},
        {"presolve": "off", "mip_heuristic_run_root_reduced_cost": False},
        {"mip_pool_soft_limit": 1, "mip_lp_age_limit": 1, "mip_allow_restart": False},
        {"mip_pscost_minreliable": 0, "mip_allow_cut_separation_at_nodes": False},
        {"presolve_mode": 2, "mip_heuristic_run_rins": False, "mip_find_analytic_centre": False},
        {"mip_heuristic_run_zi_round": True, "mip_heuristic_run_shifting": True},
    ],
}


def list_files(data: Path, family: str) -> list[Path]:
    """Return the family's instances, without those that the tuning benchmarks score on."""
    if family in REALISTIC_GAPS:
        return split_family_files(data, family)[0]
    return generate(family, OUTPUT_DIRECTORY / family, GENERATED_COUNT, GENERATED_SIZE, seed=100)


def find_incumbent(data: Path, solver: str, family: str) -> Settings:
    """Return the changes of the incumbent on `family`, to parameters of `MIN_WEIGHT` or more."""
    root = OUTPUT_DIRECTORY / f"{solver}.{family}.search"
    shutil.rmtree(root, ignore_errors=True)
    files, gap = list_files(data, family)[TEST_COUNT:], REALISTIC_GAPS.get(family)
    seconds = REALISTIC_SEARCH_SECONDS if family in REALISTIC_GAPS else GENERATED_SEARCH_SECONDS
    with open_campaign(root, files, WORKER_COUNT, solver=solver, gap=gap) as (campaign, ids):
        search = run_search(campaign, ids, seconds, initial_design=PRESETS[solver])
        space = campaign.scenario.space
        print(f"{solver} on {family}: {search.speedup:.2f}× after {campaign.run_count} runs")
        return {
            name: value
            for name, value in space.get_non_default_values(search.incumbent).items()
            if space.parameters[space.get_parameter_index(name)].weight >= MIN_WEIGHT
        }


def measure_speedups(
    data: Path, solver: str, family: str, candidates: list[Settings]
) -> list[float]:
    """Return each candidate's speed-up; about 1 if slower, as the default's time is the cap."""
    root = OUTPUT_DIRECTORY / f"{solver}.{family}.trial"
    files, gap = list_files(data, family)[:TEST_COUNT], REALISTIC_GAPS.get(family)
    with open_campaign(root, files, WORKER_COUNT, solver=solver, gap=gap) as (campaign, ids):
        space = campaign.scenario.space

        def measure_seconds(all_choices: list[Settings], caps: list[Any]) -> list[float]:
            settings = (space.to_settings(space.find_nearest_point(c)) for c in all_choices)
            requests = [
                campaign.create_request(configuration, instance_id, 0, cap)
                for configuration in map(partial(record_configuration, campaign), settings)
                for instance_id, cap in zip(ids, caps, strict=True)
            ]
            results = run_requests(campaign, requests)
            return list(map(compute_charged_seconds, requests, results, strict=True))

        default_seconds = measure_seconds([{}], [None] * len(ids))
        seconds = measure_seconds(candidates, default_seconds)
    default_mean = compute_shifted_mean(default_seconds)
    return [
        round(default_mean / compute_shifted_mean(seconds[start : start + len(ids)]), 2)
        for start in range(0, len(seconds), len(ids))
    ]


def format_inline_table(table: Settings) -> str:
    return "{ " + ", ".join(f"{json.dumps(k)} = {json.dumps(v)}" for k, v in table.items()) + " }"


def main() -> None:
    all_families = [*REALISTIC_GAPS, *KINDS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("solver", choices=list(PRESETS))
    parser.add_argument("--families", nargs="+", default=all_families, choices=all_families)
    parser.add_argument("--no-trials", action="store_true", help="search, but write no file")
    arguments = parser.parse_args()
    data, solver, families = arguments.data, arguments.solver, arguments.families
    path = load_solver(solver).SPACE_FILE.with_suffix(".openers.toml")
    stored = tomllib.loads(path.read_text())["opener"]
    kept_entries = [entry for entry in stored if entry.get("found_on") not in (None, *families)]
    entries = []
    for family in families:
        choices = load_or_compute(
            OUTPUT_DIRECTORY / f"{solver}.{family}.winner.json",
            partial(find_incumbent, data, solver, family),
        )
        entries.append({"found_on": family, "choices": choices, "speedups": {}})
    if arguments.no_trials:
        return
    for family in families:
        candidates = [entry["choices"] for entry in entries]
        speedups = load_or_compute(
            OUTPUT_DIRECTORY / f"{solver}.{family}.{compute_content_id(candidates):x}.json",
            partial(measure_speedups, data, solver, family, candidates),
        )
        for entry, speedup in zip(entries, speedups, strict=True):
            entry["speedups"][family] = speedup
    text = "# Written by benchmarks/openers.py. The rough speed-ups serve only to order them.\n"
    for entry in (*kept_entries, *entries):
        text += f'\n[[opener]]\nfound_on = "{entry["found_on"]}"\n'
        text += f"choices = {format_inline_table(entry['choices'])}\n"
        text += f"speedups = {format_inline_table(entry['speedups'])}\n"
    for entry in entries:
        print(f"{entry['found_on']:20}", *(f"{entry['speedups'][f]:6.1f}" for f in families))
    path.write_text(text)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
