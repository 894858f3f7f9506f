import pytest

import lrspark


@pytest.mark.parametrize("secret", ["hush", "hu/sh"])
def test_a_secret_in_a_uri_is_refused_and_not_repeated(secret):
    with pytest.raises(lrspark.UsageError, match="key and secret") as caught:
        lrspark.train_simple(f"unknown://key:{secret}@bucket/data.csv", "y")
    assert secret not in str(caught.value)


def test_an_unfinished_upload_is_not_read(tmp_path):
    for name in ("a.csv", "b.csv._COPYING_"):
        (tmp_path / name).write_text("x,y\n1,2\n2,5\n3,6\n")
    assert lrspark.train_simple(tmp_path, "y").details["rows"] == 3
