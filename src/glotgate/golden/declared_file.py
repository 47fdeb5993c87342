"""The one file, beside a golden's or a run's records, that holds what their model declares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from glotgate.errors import GlotgateError
from glotgate.files import write_whole
from glotgate.hashing import fingerprint
from glotgate.models.declared.declaration import Declaration

DECLARED_FILE = "declared.json"


class _Stored(BaseModel):
    format: Literal[1] = 1
    # The fingerprint of the model's identity.
    model: str
    declaration: Declaration


def read_declaration(folder: Path, identity: Mapping[str, str]) -> Declaration | None:
    """None without the file, or if the records have since been replaced by another model's."""
    path = folder / DECLARED_FILE
    try:
        stored = _Stored.model_validate_json(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise GlotgateError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValidationError, UnicodeDecodeError):
        raise GlotgateError(
            f"{path} is damaged, or from a newer glotgate. Restore it from version control, or "
            "remove it and record the golden again."
        ) from None
    return stored.declaration if stored.model == fingerprint(identity) else None


def write_declaration(folder: Path, declaration: Declaration, identity: Mapping[str, str]) -> None:
    stored = _Stored(model=fingerprint(identity), declaration=declaration)
    write_whole(folder / DECLARED_FILE, stored.model_dump_json(indent=1) + "\n")
