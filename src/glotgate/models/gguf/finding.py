"""Finding the GGUF file that --model names: on this machine, or as OWNER/REPO/FILE on the Hub."""

import re
from pathlib import Path

from glotgate.errors import GlotgateError

PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
ON_THE_HUB = re.compile(r"((\w[\w.-]*)/\w[\w.-]*)/(.+)")


def find_gguf(name: str, revision: str | None = None) -> Path:
    # Links are not followed: in the Hub's cache they lead to names that hide the other parts.
    path = Path(name).expanduser().absolute()
    if path.is_file():
        if revision:
            raise GlotgateError(f"--revision does not apply to {path.name}, which is a local file.")
        return path
    hub = ON_THE_HUB.fullmatch(name)
    # A mistyped path must not fetch a stranger's model.
    if not hub or Path(hub[2]).exists():
        raise GlotgateError(
            f"There is no GGUF file at {name}. Give --model its path or, for one on the Hub, "
            "OWNER/REPO/FILE.gguf."
        )
    repo, _, file = hub.groups()
    path = _download(repo, file, revision)
    commit = path.parents[file.count("/")].name
    if (part := PART.search(file)) and int(part[1]) == 1:
        for number in range(2, int(part[2]) + 1):
            _download(repo, PART.sub(f"-{number:05}-of-{part[2]}", file), commit)
    return path


def _download(repo: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download

    from glotgate.models.local.checkpoint import hub_errors_explained

    with hub_errors_explained(repo, revision):
        try:
            return Path(hf_hub_download(repo, file, revision=revision))
        except errors.RemoteEntryNotFoundError as error:
            raise GlotgateError(f"{repo} has no file {file} on the Hub.") from error
