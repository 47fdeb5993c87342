"""Holding a value to a JSON Schema. Nothing is fetched, and its patterns have a time limit."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from glotgate.errors import GlotgateError, quoted
from glotgate.metrics.patterns import compiled, is_found


def require_schema(schema: str) -> None:
    """Raises `ValueError`."""
    _validator(schema)


def fits(value: object, schema: str) -> bool:
    from referencing.exceptions import Unresolvable

    try:
        return bool(_validator(schema).is_valid(value))
    except Unresolvable:
        raise GlotgateError(
            "A schema has a $ref to something outside it, and nothing is fetched. Put it in $defs."
        ) from None
    except OverflowError:
        # `multipleOf` cannot divide a number of hundreds of digits, as a looping model writes.
        return False
    except RecursionError:
        raise GlotgateError("A schema refers to itself without end. Check its $ref.") from None
    except ValueError as error:
        raise GlotgateError(f"A schema's pattern cannot be used: {error}.") from None


@lru_cache(maxsize=1024)
def _validator(text: str) -> Any:
    import jsonschema
    from referencing import Registry

    if not isinstance(schema := json.loads(text), dict):
        raise ValueError("is no JSON Schema, which is an object")
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    patterns = jsonschema.FormatChecker(())
    patterns.checks("regex", ValueError)(lambda each: not isinstance(each, str) or compiled(each))
    try:
        draft.check_schema(schema, format_checker=patterns)
    except jsonschema.SchemaError as error:
        raise ValueError(f"is no JSON Schema: {quoted(error.message, 200)}") from None
    if schema and schema.keys().isdisjoint(draft.VALIDATORS):
        raise ValueError("has no keyword of JSON Schema, such as `type`, so anything would fit it")
    # With `$schema`, a reference to the root would bring back the stock keywords.
    schema.pop("$schema", None)
    timed = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    return jsonschema.validators.extend(draft, timed)(schema, registry=Registry())


def _pattern(validator: Any, pattern: str, value: object, _: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not is_found(pattern, value, "a schema"):
        yield from validator.descend(value, False)


def _pattern_properties(validator: Any, parts: Any, value: object, _: Any) -> Iterator[Exception]:
    for key, each in value.items() if isinstance(value, dict) else ():
        for pattern in _matching(parts, key):
            yield from validator.descend(each, parts[pattern])


def _additional_properties(
    validator: Any, part: Any, value: object, schema: Any
) -> Iterator[Exception]:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for key, each in value.items() if isinstance(value, dict) else ():
        if key not in named and not _matching(patterns, key):
            yield from validator.descend(each, part)


def _matching(patterns: Iterable[str], key: str) -> list[str]:
    return [pattern for pattern in patterns if is_found(pattern, key, "a schema")]
