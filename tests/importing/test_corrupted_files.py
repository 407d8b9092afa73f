"""Fuzz tests of the readers of result tables and ASlib scenarios."""

import math
import random
import re

import numpy as np
import pytest

from tracker.errors import InputError
from tracker.importing.configurations import resolve_configurations
from tracker.importing.results import STATUSES, read_results

ARFF_HEADER = "@relation r\n@attribute instance_id string\n@attribute repetition numeric\n"
CONTENT_BY_NAME = {
    "runs.csv": "instance,cuts,seed,status,seconds,gap\na.lp,0,1,ok,8.5,0\nb,auto,2,timeout,,5%\n",
    "description.txt": "performance_measures:\n - time\nperformance_type:\n - runtime\n"
    "algorithm_cutoff_time: 60\n",
    "algorithm_runs.arff": f"{ARFF_HEADER}@attribute algorithm string\n@attribute time numeric\n"
    "@attribute runstatus {ok, timeout}\n@data\na,1,x,2.5,ok\nb,1,y,600,timeout\n",
    "feature_values.arff": f"{ARFF_HEADER}@attribute rows numeric\n@data\na,1,3\na,2,4\nb,1,?\n",
    "cv.arff": f"{ARFF_HEADER}@attribute fold numeric\n@data\na,1,1\nb,1,2\n",
}


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
def test_corrupted_file_gives_valid_results_or_an_input_error(tmp_path, name):
    for file_name, text in CONTENT_BY_NAME.items():
        (tmp_path / file_name).write_text(text)
    rng, tokens, outcomes = random.Random(0), re.split(r"(\W)", CONTENT_BY_NAME[name]), set()
    for _ in range(150):
        corrupted = tokens.copy()
        special_token = rng.choice(["nan", ".nan", "inf", "-1", "0", "1e308", "?", '"', "[]", "{}"])
        corrupted[rng.randrange(len(tokens))] = rng.choice([special_token, rng.choice(tokens)])
        (tmp_path / name).write_text("".join(corrupted))
        try:
            results = read_results(tmp_path / name if name == "runs.csv" else tmp_path, {}, {}, ())
            design = resolve_configurations(results.table, None, [])
        except InputError:
            outcomes.add("rejected")
        else:
            times = results.numbers["seconds"]
            assert len(design.codes) == len(times) and set(results.statuses) <= set(STATUSES)
            assert not (np.isinf(times) | (times < 0)).any()
            assert results.time_limit is None or 0 < results.time_limit < math.inf
            outcomes.add("read")
    assert outcomes == {"read", "rejected"}
