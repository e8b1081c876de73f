import random
import string
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from bioimageflow_nb.core.text.urls import is_url, redacted


@pytest.mark.parametrize("url", ["s3://bucket/a.csv", "HTTPS://host/a", "gs://b/k", "simplecache::s3://bucket/k"])
def test_a_url_is_known_even_after_it_was_made_a_path(url):
    assert is_url(url)
    assert is_url(PurePosixPath(url))
    assert is_url(PureWindowsPath(url))


@pytest.mark.parametrize("path", ["", "a.tif", "/data/s3://x", "C:/data", "C://data", r"C:\data", "plate:/a", "12:30"])
def test_a_path_is_no_url(path):
    assert not is_url(path)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ada:pw@host:8080/a.tif", "https://***@host:8080/a.tif"),
        ("https://token@host/a", "https://***@host/a"),
        ("https://ada@lab.org:p@ss@host/a", "https://***@host/a"),
        ("s3://KEY:ab/cd+e@bucket/a", "s3://***@bucket/a"),
        ("https://host/a.tif?X-Amz-Signature=f00&X-Amz-Expires=60", "https://host/a.tif?***"),
        ("https://host/a?f00", "https://host/a?***"),
        ("https://host/a#access_token=f00", "https://host/a#***"),
        ("postgresql://host/db?password=pw", "postgresql://host/db?***"),
        ("zip://a.tif::https://ada:pw@host/b.zip", "zip://a.tif::https://***@host/b.zip"),
        ("No file /work/http:/ada:pw@host/a.tif.", "No file /work/http:/***@host/a.tif."),
        ("['http://a:b@h/1', 'http://h/2?k=v']", "['http://***@h/1', 'http://h/2?***']"),
    ],
)
def test_logins_and_queries_are_left_out(text, shown):
    assert redacted(text) == shown
    assert redacted(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "http://host:8080/a@2x.png",
        "s3://bucket/img?.tif",
        "https://host/doc#part",
        "Is it https://host/a?",
        "a@b: c?d=e",
    ],
)
def test_text_without_a_secret_stays(text):
    assert redacted(text) == text


def test_no_password_or_token_is_left():
    rng = random.Random(0)
    for _ in range(500):
        password, token = (
            "Q" + "".join(rng.choices(string.ascii_letters + string.digits + marks, k=12)) + "Q"
            for marks in ("%+=/:!$&'(),;", "%+=/:@&?")
        )
        url = f"{rng.choice(['http', 'https', 's3'])}://ada:{password}@host{rng.choice(['', ':80'])}/a.tif?sig={token}"
        text = rng.choice(["{}", "Cannot read {}.", "({!r})", "url={}, status=403"]).format(url)
        assert "Q" not in redacted(text), text
        assert "/a.tif" in redacted(text)
