"""The base of every table in `glotgate.toml`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from glotgate.errors import unknown


class TomlTable(BaseModel):
    """Frozen settings, in which a mistyped key is an error that suggests the right one."""

    # Most tables are absent from most files, and every xdist worker pays for building them.
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                raise ValueError(str(unknown("key", key, known)))
        return values
