import pytest

from earmark.files import amounts


@pytest.mark.parametrize(
    "text", ["32768", "32G", "32 GiB", "32gb", "32Gi", "32\u00a0G", "32,768 MB", "0.03125T"]
)
def test_sizes(text):
    assert amounts.size(text, "M") == 32768


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("262,144", ".", 262144), ("262.144", None, 262144), ("262 144", None, 262144),
        ("262'144", None, 262144), ("1.048.576", None, 1048576), ("2,62,144", ".", 262144),
        ("1,048,576.00", ".", 1048576), ("64,000", ".", 64000), ("64.000", ".", 64), ("8,0", None, 8),
        ("2.62144E+05", ".", 262144), ("+8", ".", 8), ("010", ".", 10),
    ],
)  # fmt: skip
def test_whole_numbers(text, decimal, value):
    assert amounts.whole_number(text, decimal=decimal) == value


@pytest.mark.parametrize(
    "text", ["", "-1", "1.5", "1,5,6", "8 cores", "nan", "1e999", "1" * 5000, "0x10", "8 16"]
)
def test_what_is_no_whole_number(text):
    with pytest.raises(ValueError, match="Expected a"):
        amounts.whole_number(text)


def test_a_mark_that_could_be_either_is_not_guessed():
    with pytest.raises(ValueError, match="may be 64000 or 64"):
        amounts.whole_number("64.000", decimal=None)
    with pytest.raises(ValueError, match=r"may be 1500 or 1\.5"):
        amounts.size("1,500 G", "M", decimal=None)
    assert amounts.size("1,5 G", "M", decimal=None) == 1536


def test_a_size_is_never_rounded():
    with pytest.raises(ValueError, match="whole number of GiB"):
        amounts.size("512M", "G")


@pytest.mark.parametrize("text", ["2xT4-4Q", "2 X T4-4Q", "T4-4Q x2", "T4-4Q=2", "T4-4Q \u00d7 2"])
def test_counts(text):
    assert amounts.counted(text) == ("T4-4Q", 2)


@pytest.mark.parametrize("name", ["3g.20gb", "RTX6000", "ConnectX-6", "MI300X"])
def test_a_name_is_not_taken_for_a_count(name):
    assert amounts.counted(name) == (name, None)
