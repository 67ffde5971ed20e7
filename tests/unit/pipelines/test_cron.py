import pytest

from nccl_sweep.components.model.errors import InputError
from nccl_sweep.pipelines.cron import five_fields, six_fields


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (" 0  2 * * *\n", "0 2 * * *"),
        ("*/15 1-5,22 1 JAN-mar Mon-Fri", "*/15 1-5,22 1 JAN-mar Mon-Fri"),
        ("0 2 * * 7", "0 2 * * 0"),
        ("0 2 * * 5-7", "0 2 * * 0,5,6"),
        ("0 2 * * Sat-Sun", "0 2 * * 0,6"),
        ("0 2 29 2 *", "0 2 29 2 *"),
    ],
)
def test_ordinary_expressions(given, sent):
    assert five_fields(given) == sent
    assert six_fields(given) == f"0 {sent}"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("", "five fields"),
        ("@daily", "five fields"),
        ("0 0 2 * * *", "five fields"),
        ("60 2 * * *", '"60" is not a minute'),
        ("0 24 * * *", "0 to 23"),
        ("0 5-2 * * *", '"5-2"'),
        ("*/0 * * * *", '"*/0"'),
        ("0 2 0 * *", "1 to 31"),
        ("0 2 * * xyz", "day of the week"),
        ("0 2 1, * *", '""'),
        ("0 2 30 2 *", "would never run"),
    ],
)
def test_bad_expressions(given, words):
    with pytest.raises(InputError) as refused:
        five_fields(given)
    assert words in str(refused.value)
