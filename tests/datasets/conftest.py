import pytest
from data_sets import write_jsonl, write_tokenizer

from dspark_calc.loading.data_files import read_data_set


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("tokenizer"))


@pytest.fixture
def read(tmp_path, tokenizer):
    """The summary of some rows, or of a file's text or bytes."""

    def read_file(content, tokenizer=tokenizer):
        path = tmp_path / "data"
        if isinstance(content, list):
            write_jsonl(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data_set(path, tokenizer)

    return read_file
