"""The tasks that an lm-eval name stands for. No data is read, and none of a task's code is run."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from glotgate.errors import GlotgateError, unknown
from glotgate.files import write_whole
from glotgate.hashing import fingerprint
from glotgate.models.remembered import cache_folder

# By name: the YAML file of a task or a group, or the tasks of a tag.
Index = Mapping[str, str | list[str]]


@dataclass(frozen=True)
class Member:
    name: str
    # None for one that a group defines in place.
    path: str | None
    # What its groups change in it.
    overrides: Mapping[str, Any]

    def config(self, *, with_code: bool = False) -> dict[str, Any]:
        own = _yaml(self.path, with_code=with_code) if self.path else {}
        config = {**own, **self.overrides, "task": self.name}
        return {key: value for key, value in config.items() if key != "group"}


class TaskFinder:
    """The user's own tasks outrank lm-eval's, as they do there."""

    def __init__(self, include_path: Path | None) -> None:
        if not find_spec("lm_eval"):
            raise GlotgateError("This kind needs lm-eval. Install glotgate[lm-eval].")
        if include_path and not include_path.is_dir():
            raise GlotgateError(f"The include_path {include_path} is not a folder.")
        self._include_path = include_path

    def members(self, names: Iterable[str], *, with_code: bool = False) -> dict[str, Member]:
        """`with_code` imports the functions that a group gives its tasks."""
        found: dict[str, Member] = {}
        for name in names:
            if self._entry(name) is None:
                raise unknown("lm-eval task", name, {**_built_in(), **self._own})
            try:
                found |= {member.name: member for member in self._walk(name, {}, with_code)}
            except RecursionError:
                raise GlotgateError(f"The lm-eval group {name} contains itself.") from None
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise GlotgateError(f"lm-eval cannot read {name}: {error!r}.") from error
        return found

    @cached_property
    def _own(self) -> Index:
        path = self._include_path
        return _index(include_path=str(path), include_defaults=False) if path else {}

    def _entry(self, name: str) -> str | list[str] | None:
        return self._own.get(name) or _built_in().get(name)

    def _walk(self, name: str, overrides: Mapping[str, Any], with_code: bool) -> Iterator[Member]:
        entry = self._entry(name)
        if isinstance(entry, list):
            for task in entry:
                yield from self._walk(task, overrides, with_code)
        elif entry and "group" in (config := _yaml(entry)) and "class" not in config:
            yield from self._of_group(_yaml(entry, with_code=with_code), overrides, with_code)
        else:
            yield Member(name, entry, overrides)

    def _of_group(
        self, group: Mapping[str, Any], given: Mapping[str, Any], with_code: bool
    ) -> Iterator[Member]:
        from lm_eval.config.group import GroupConfig

        own_keys = {each.name for each in fields(GroupConfig)}
        shared = {key: value for key, value in group.items() if key not in own_keys} | dict(given)
        for child in group["task"]:
            if isinstance(child, str):
                yield from self._walk(child, shared, with_code)
            elif "group" in child and self._entry(child["group"]) is None:
                yield from self._of_group(child, shared, with_code)
            else:
                name = child.get("group") or child["task"]
                yield from self._walk(name, shared | child, with_code)


@cache
def _built_in() -> Index:
    """lm-eval takes many seconds to index its files, so that is kept until one of them changes."""
    import lm_eval.tasks

    root = Path(lm_eval.tasks.__file__).parent
    files = sorted((str(path), path.stat().st_mtime_ns) for path in root.rglob("*yaml"))
    kept = cache_folder() / f"lm-eval-{fingerprint(lm_eval.__version__, files)}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(kept.read_bytes()))
    index = _index()
    with suppress(OSError):
        write_whole(kept, json.dumps(index))
    return index


def _index(**options: Any) -> Index:
    from lm_eval.tasks import TaskManager

    return {
        name: str(entry.yaml_path) if entry.yaml_path else sorted(entry.tags)
        for name, entry in TaskManager(**options).task_index.items()
    }


def _yaml(path: str, *, with_code: bool = False) -> dict[str, Any]:
    from lm_eval.tasks._yaml_loader import load_yaml

    return dict(load_yaml(path, resolve_func=with_code))
