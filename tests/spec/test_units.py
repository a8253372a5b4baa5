import pytest

from stoker.spec.base import SpecError
from stoker.spec.run import Spec
from stoker.spec.text import parse_overrides, parse_spec_text, to_yaml
from stoker.spec.units import Interval, parse_bytes, parse_interval, parse_seconds

HOUR = 3600


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *(("2:00:00", 2 * HOUR), ("02:00:00", 2 * HOUR), ("48:00:00", 48 * HOUR), ("0:00:05", 5)),
        *(("30:00", 1800), ("90:30", 5430), ("1-12", 36 * HOUR), ("1-12:30", 36.5 * HOUR), ("1-00:00:01", 86401)),
        *(("1h30m", 5400), ("1d 2h", 26 * HOUR), ("1.5h", 5400), ("10 minutes", 600)),
    ],
)
def test_a_time_means_the_same_in_an_override_a_file_and_a_sweep(text, seconds):
    assert parse_seconds(text) == seconds
    assert parse_interval(text) == Interval(seconds, "seconds")
    assert parse_overrides([f"time_limit={text}"]) == {"time_limit": text}
    assert parse_overrides([f"time_limit={text},{text}"])["time_limit"].values == [text, text]
    for written in (f"time_limit: {text}", f"{{time_limit: {text}}}", to_yaml({"time_limit": text})):
        assert parse_spec_text(written, "spec") == {"time_limit": text}


@pytest.mark.parametrize("text", ["", "0:00:00", "1:60", "1:99:00", "1-24", "1:2:3:4", "-1:00", "500ms", "30", 7200])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(SpecError, match="time_limit: expected a time such as"):
        Spec.parse({"command": "true", "time_limit": text})


def test_sizes_take_slurms_letters():
    assert [parse_bytes(text) for text in ("500M", "16G", "16 GiB", "1T")] == [500 << 20, 16 << 30, 16 << 30, 1 << 40]
