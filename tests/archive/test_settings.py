import json

import pytest

from proxyrank import InputError
from proxyrank.archive import Settings

MADE = Settings(
    lower_is_better=("returns",),
    relative=False,
    ratios={"rate": ("orders", "visits")},
    covariates={"profit": "before"},
    winsorize={"orders": (0, 0.99)},
    caps={"orders": {"a": (0.0, 7.0)}},
    blank_as_zero=(),
)


def test_the_json_form_restores_the_record():
    restored = Settings.from_json(json.loads(json.dumps(MADE.to_json())))
    assert restored.caps == {"orders": {"a": (0, 7)}}
    assert restored.definition("rate") == MADE.definition("rate")
    assert restored["ratios"] == {"rate": ["orders", "visits"]}


@pytest.mark.parametrize("entries", [[1], {"ratios": 3}, {"lower_is_better": "returns"}])
def test_a_damaged_record_is_refused(entries):
    with pytest.raises(InputError, match="the setting"):
        Settings.from_json(entries)


def test_a_cap_on_a_numerator_changes_the_ratio():
    other = Settings.from_json({**MADE, "winsorize": {}, "lower_is_better": []})
    found = MADE.differences(other, ["profit", "rate", "returns"])
    assert [(d.metric, d.setting) for d in found] == [
        ("rate", "winsorize"),
        ("returns", "lower_is_better"),
    ]
    assert str(found[0]) == (
        "'rate' is uncapped, where it should be capped at the quantiles 0 and 0.99"
    )


def test_what_a_source_does_not_state_is_no_difference():
    assert MADE.differences(Settings(relative=False), ["profit", "rate", "returns"]) == []
