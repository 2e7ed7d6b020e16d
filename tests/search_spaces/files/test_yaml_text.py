import pytest

from search_spaces.errors import InputError
from search_spaces.files.yaml_text import parse_yaml

TEXT = "grid:\n  seed: [1, 2] # two\n  model.arch: \n    - lstm\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_copied_from_a_web_page_reads_the_same(encoding):
    copied = TEXT.replace("two", "two\r").replace(" ", "\xa0").encode(encoding)
    assert parse_yaml(copied, "f") == {"grid": {"seed": [1, 2], "model.arch": ["lstm"]}}


def test_a_path_keeps_its_no_break_space():
    assert parse_yaml("source: my\xa0data", "f") == {"source": "my\xa0data"}


def test_a_fence_from_a_chat_is_named():
    with pytest.raises(InputError, match=r"line 1: .* Markdown"):
        parse_yaml(f"```yaml\n{TEXT}```", "f")
