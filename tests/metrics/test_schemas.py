import json
from itertools import product

import jsonschema
import pytest

from glotgate.errors import GlotgateError
from glotgate.metrics import patterns
from glotgate.metrics.schemas import fits, require_schema

RUNAWAY, LOOPING = "^(a|aa)+$", "a" * 200 + "!"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": RUNAWAY}, LOOPING),
        ({"patternProperties": {RUNAWAY: {}}}, {LOOPING: 1}),
        ({"additionalProperties": False, "patternProperties": {RUNAWAY: {}}}, {LOOPING: 1}),
    ],
)
def test_a_pattern_that_runs_away_is_stopped(schema, value, monkeypatch):
    monkeypatch.setattr(patterns, "MOST_SECONDS", 0.02)
    with pytest.raises(GlotgateError, match="A pattern of a schema was stopped"):
        fits(value, json.dumps(schema))


@pytest.mark.parametrize("draft", [jsonschema.Draft4Validator, jsonschema.Draft202012Validator])
@pytest.mark.parametrize("others", [True, False, {"type": "string", "pattern": "^x"}])
def test_keys_are_held_to_their_patterns_as_jsonschema_holds_them(draft, others):
    schema = {
        "$schema": draft.META_SCHEMA["$schema"],
        "properties": {"city": {"type": "string"}},
        "patternProperties": {"^n_": {"type": "integer"}, "s$": {"minimum": 2}},
        "additionalProperties": others,
    }
    pairs = product(("city", "n_a", "n_days", "days", "other"), (1, 2, "x", "y"))
    for value in [{}, "n_a", ["other"], *({key: each} for key, each in pairs)]:
        assert fits(value, json.dumps(schema)) == draft(schema).is_valid(value), value


@pytest.mark.parametrize(
    ("schema", "fault"), [({"city": "Goma"}, "no keyword"), ({"pattern": "(a"}, "no JSON Schema")]
)
def test_a_schema_that_could_check_nothing_is_refused(schema, fault):
    with pytest.raises(ValueError, match=fault):
        require_schema(json.dumps(schema))


def test_a_number_too_long_to_divide_does_not_fit():
    assert not fits(10**400, json.dumps({"multipleOf": 0.5}))


def test_a_key_may_be_matched_by_its_script():
    schema = json.dumps({"patternProperties": {r"^\p{Thai}+$": {}}, "additionalProperties": False})
    assert fits({"เมือง": 1}, schema)
    assert not fits({"city": 1}, schema)
