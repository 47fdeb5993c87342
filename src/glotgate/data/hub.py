"""Plain files from a data set on the Hugging Face Hub. No loading script is ever run."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from glotgate.data.missing import Missing, MissingFilesError

_SET_TOKEN = "Set HF_TOKEN to a token that may read it, or run `hf auth login`."
_FETCH = "Run `glotgate fetch` where there is a network, with the same HF_HOME and golden."


class HubFile(NamedTuple):
    path: Path
    commit: str


class Downloader:
    """Once the Hub has failed or refused, only the cache is read: the client retries each file."""

    def __init__(self) -> None:
        self._outage: str | None = None
        self._probed = False
        # By data set and commit.
        self._refusals: dict[tuple[str, str | None], Missing] = {}

    def download(self, repo: str, names: Sequence[str], commit: str | None) -> HubFile | None:
        """The first of `names` at `commit`, or at the current one. None if it has none of them."""
        from huggingface_hub import errors

        unanswered = False
        for name in names:
            # A commit never gains a file.
            if commit and _known_to_be_absent(repo, name, commit):
                continue
            if not self._probed and not (commit and isinstance(_cached(repo, name, commit), str)):
                self._probed, self._outage = True, _probe(repo, name, commit)
            cache_only = bool(self._outage) or (repo, commit) in self._refusals
            try:
                return _download(repo, name, commit, cache_only=cache_only)
            except errors.LocalEntryNotFoundError as error:
                # A later name may still be in the cache.
                unanswered |= not _known_to_be_absent(repo, name, commit)
                if not cache_only:
                    self._note(error.__cause__, repo, commit)
            except errors.EntryNotFoundError:
                continue
            # Which library's errors a dropped connection raises depends on the client's version.
            except Exception as error:
                unanswered = True
                self._note(error, repo, commit)
        if not unanswered:
            return None
        where = f"{repo} at the commit {commit[:10]}" if commit else repo
        absent = Missing(f"Not downloaded, and {self._outage}", where, "", (_FETCH,), offline=True)
        raise MissingFilesError(self._refusals.get((repo, commit), absent))

    def _note(self, error: BaseException | None, repo: str, commit: str | None) -> None:
        if refusal := _refusal(error, repo, commit):
            self._refusals[repo, commit] = refusal
        else:
            self._outage = _outage(error)


def cached_files(repo: str, commit: str | None) -> list[Path]:
    paths = _snapshots(repo).glob(f"{commit or '*'}/**/*")
    return sorted(path for path in paths if path.is_file())


def cached_commits(repo: str) -> list[str]:
    """Those of which the cache has any file, the last downloaded first."""
    folders = sorted(_snapshots(repo).glob("[!.]*"), key=lambda path: (path.stat().st_mtime, path))
    return [folder.name for folder in reversed(folders)]


def _snapshots(repo: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"datasets--{repo.replace('/', '--')}", "snapshots")


def _download(repo: str, name: str, commit: str | None, *, cache_only: bool) -> HubFile:
    from huggingface_hub import hf_hub_download

    path = Path(
        hf_hub_download(
            repo, name, repo_type="dataset", revision=commit, local_files_only=cache_only
        )
    )
    # The cache keeps it as snapshots/<commit>/<name>.
    return HubFile(path, path.parents[len(PurePosixPath(name).parts) - 1].name)


def _probe(repo: str, name: str, commit: str | None) -> str | None:
    """Why there is no network, if so. A download would find out only after minutes of retries."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(repo, name, repo_type="dataset", revision=commit))
    except Exception as error:
        return None if _status(error) else _outage(error)
    return None


def _cached(repo: str, name: str, commit: str | None) -> object:
    from huggingface_hub import try_to_load_from_cache

    return try_to_load_from_cache(repo, name, revision=commit, repo_type="dataset")


def _known_to_be_absent(repo: str, name: str, commit: str | None) -> bool:
    return not isinstance(_cached(repo, name, commit), str | None)


def _refusal(error: BaseException | None, repo: str, commit: str | None) -> Missing | None:
    """Why this data set was refused. None for a failure that any other would meet too."""
    from huggingface_hub import errors, get_token

    page, status = f"https://huggingface.co/datasets/{repo}", _status(error)
    match error:
        case errors.GatedRepoError() if status == 403:
            said = ["Gated, and your account has no access", f"Ask at {page}."]
        case errors.GatedRepoError():
            sent = "the Hub did not accept your token" if get_token() else "no token is set"
            said = [f"Gated, and {sent}", f"Accept the terms at {page}.", _SET_TOKEN]
        case errors.RevisionNotFoundError():
            cause = f"The Hub no longer has the commit {commit}, which the golden pins"
            said = [cause, "Record the approved model into a new golden folder."]
        case errors.DisabledRepoError():
            said = ["Disabled by the Hub"]
        case errors.RepositoryNotFoundError():
            said = ["Not on the Hub, or private", _SET_TOKEN]
        case _ if status == 401:
            said = ["Refused for want of a valid token, as yours may have expired", _SET_TOKEN]
        case _ if "fine-grained" in (getattr(error, "server_message", None) or ""):
            advice = "In its settings on the Hub, allow access to public gated repositories."
            said = ["Closed to your fine-grained token", advice]
        case _ if status and status < 500 and status not in (408, 429):
            advice = "Check the permissions of HF_TOKEN, and whether a proxy blocks the Hub."
            said = [f"Refused (HTTP {status})", advice]
        case _:
            return None
    return Missing(said[0], repo, advice=tuple(said[1:]))


def _outage(error: BaseException | None) -> str:
    """Never the error's own text, which may hold a signed address."""
    from huggingface_hub import errors

    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, OSError) and error.strerror:
        return f"the download failed ({error.strerror})"
    status = _status(error)
    return f"the Hub cannot be reached ({f'HTTP {status}' if status else type(error).__name__})"


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
