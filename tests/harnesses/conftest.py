import pytest

from bench.harness_tasks import stay_offline
from tests.harnesses.tasks import write_tasks


@pytest.fixture(scope="package")
def task_folder(tmp_path_factory):
    """The tasks of `tasks.py`. While they are in use, lm-eval has no network."""
    import datasets
    import nltk

    folder = tmp_path_factory.mktemp("harness")
    environment = stay_offline(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nltk.data, "path", [environment["NLTK_DATA"]])
        patch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", environment["HF_DATASETS_CACHE"])
        # These only describe the machine, and take seconds.
        patch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
        patch.setattr("lm_eval.evaluator.get_git_commit_hash", lambda: None)
        yield write_tasks(folder / "tasks")
