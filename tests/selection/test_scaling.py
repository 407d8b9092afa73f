import pytest

from tracker.errors import InputError
from tracker.selection.scaling import Scaler


@pytest.mark.parametrize("value", ["wet", [1, 2], 10**400], ids=["text", "list", "huge"])
def test_error_names_the_non_numeric_feature(value):
    with pytest.raises(InputError, match="The feature rain is"):
        Scaler.fit([{"rain": 1}, {"rain": 2}]).transform([{"rain": value}])
