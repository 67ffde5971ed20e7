import os

import pytest

from tests.conftest import ROOT
from tests.support.reference import PAGES, config_keys


@pytest.mark.parametrize("name", PAGES)
def test_generated_docs_are_current(name):
    if os.environ.get("NCCL_SWEEP_REGENERATE"):
        (ROOT / name).write_text(PAGES[name]())
    assert (ROOT / name).read_text() == PAGES[name](), "run this test with NCCL_SWEEP_REGENERATE=1"


def test_every_key_is_described():
    assert [key for key, field, _ in config_keys() if not field.description] == []
