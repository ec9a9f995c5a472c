import pytest

from tests.builders import ROOT
from tests.generate import MODULES, generated


@pytest.mark.parametrize("module", MODULES)
def test_committed_files_match_the_code(module):
    files = generated(module)
    assert files
    for path, content in files.items():
        assert (ROOT / path).read_text(encoding="utf-8") == content, f"{path} is stale: run `make generate`"
