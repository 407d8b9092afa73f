import json

import pytest

from tests.selection.helpers import make_named_space
from tracker.cssp.recommender import Recommender
from tracker.errors import InputError

RECOMMENDER = Recommender("days", "scip", make_named_space(), {"limits/gap": 0.01})


def test_stored_recommender_has_the_keys_of_format_2_and_loads_unchanged():
    stored = json.loads(RECOMMENDER.to_json())
    assert stored.keys() == {
        "format", "family", "solver", "space", "bound", "method", "model", "version", "names",
        "withdrawn",
    }  # fmt: skip
    assert Recommender.from_dict(stored).to_json() == RECOMMENDER.to_json()


@pytest.mark.parametrize(
    ("format_version", "message"), [(1, "format 1.*miptrack train"), (3, "newer miptrack")]
)
def test_unsupported_format_is_rejected_with_a_remedy(tmp_path, format_version, message):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(RECOMMENDER.to_dict() | {"format": format_version}))
    with pytest.raises(InputError, match=message):
        Recommender.load(path)
