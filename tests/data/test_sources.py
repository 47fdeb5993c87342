import pytest

from glotgate.data.sources import DataFiles, Dataset
from glotgate.errors import GlotgateError

WORDS = Dataset("words", "makers/words", "CC0", "its makers")


def put(folder, name, text="text"):
    path = folder / "words" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("place", ["data/yor/test.tsv", "yor/test.tsv", "a/b/Yor/test.TSV"])
def test_a_published_name_is_found_at_any_depth(tmp_path, place):
    put(tmp_path, "data/hau/test.tsv", "another language")
    path = put(tmp_path, place)
    files = DataFiles(tmp_path)
    assert files.path(WORDS, "data/absent.tsv", "data/yor/test.tsv") == path
    assert files.revisions == {}
    assert len(files.downloaded(WORDS)) == 2


def test_two_files_of_one_name_must_be_the_same(tmp_path):
    put(tmp_path, "one/a.txt"), put(tmp_path, "two/a.txt"), put(tmp_path, ".cache/a.txt", "hidden")
    assert DataFiles(tmp_path).path(WORDS, "a.txt").read_text() == "text"
    put(tmp_path, "three/a.txt", "other")
    with pytest.raises(GlotgateError, match=r"one/a\.txt and .*three/a\.txt differ"):
        DataFiles(tmp_path).path(WORDS, "a.txt")


def test_a_missing_local_file_is_not_downloaded(tmp_path):
    put(tmp_path, "b.txt")
    with pytest.raises(
        GlotgateError, match=r"Not found under .*: words/ \(a\.txt\).*without --data"
    ):
        DataFiles(tmp_path).path(WORDS, "data/a.txt")


def test_private_data_asks_for_a_folder():
    with pytest.raises(GlotgateError, match=r"Not public.*DIR/mine/.*--data"):
        DataFiles().path(Dataset("mine", None, "your own", "you"), "a.csv")
