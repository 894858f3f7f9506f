"""Many texts are read by their layouts, and mean what each does to Python."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from lrcore.columns.dates import read_dates


@pytest.mark.parametrize(
    ("written", "pattern"),
    [
        ("%m/%d/%Y %H:%M:%S", "%m/%d/%Y"),
        ("%-d %b %Y %-I:%M %p", "%d %b %Y"),
        ("%d.%m.%y %H:%M:%S.%f%z", "%d.%m.%y %H:%M:%S.%f%z"),
        ("%Y%m%dT%H%M", "%Y%m%dT%H%M"),
        ("%Y-%j %H:15", "%Y-%j %H:15"),
        ("%Y年%m月%d日", "%Y年%m月%d日"),
    ],
)
def test_each_text_means_what_strptime_says(written, pattern):
    random = np.random.default_rng(0)
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 330, -210)]
    times = [datetime.fromtimestamp(at, zones[int(at) % 3]) for at in random.uniform(0, 2e9, 3000)]
    texts = [time.strftime(written) for time in times]
    read = [datetime.strptime(text, written.replace("%-", "%")) for text in texts]
    expected = [time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000 for time in read]
    array = pa.array(["left out", "soon", *texts, None, "13/45/2020"]).slice(1)
    assert read_dates(array, pattern) == pytest.approx(
        [np.nan, *expected, np.nan, np.nan], 0, 1e-3, nan_ok=True
    )
