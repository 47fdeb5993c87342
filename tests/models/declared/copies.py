"""Copies of an artefact with one thing changed, and their differences from it."""

import json
import shutil

from glotgate.errors import GlotgateError
from glotgate.models.declared.comparing import differences
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.reading import read_declarations
from glotgate.models.spec import ModelSpec

LANGUAGES = ("eng_Latn", "hin_Deva", "yor_Latn")


def declared(model, **options):
    """As it comes back from a golden."""
    spec = model if isinstance(model, ModelSpec) else ModelSpec(str(model), **options)
    [found] = read_declarations([spec], LANGUAGES)
    if isinstance(found, GlotgateError):
        raise found
    return Declaration.model_validate_json(found.model_dump_json())


def between(old, new):
    old, new = (each if isinstance(each, Declaration) else declared(each) for each in (old, new))
    return differences(old, new, LANGUAGES)


def edited(source, folder, **files):
    """`config={"key": value}` sets keys of config.json, and `...` removes one."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    template = folder / "chat_template.jinja"
    if "template" in files:
        text = files.pop("template")
        template.write_text(text) if text else template.unlink()
    for name, changes in files.items():
        path = folder / f"{name}.json"
        content = json.loads(path.read_text()) | changes
        path.write_text(json.dumps({key: value for key, value in content.items() if value != ...}))
    return folder
