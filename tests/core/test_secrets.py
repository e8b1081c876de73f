import traceback

import pytest

from bioimageflow_nb.core.text.secrets import conceal_error, concealed, first_secret, note_input, without_secrets


@pytest.mark.parametrize(
    "line",
    [
        "get('https://ada:SESAME@host/a')",
        "# https://host/a.tif?X-Amz-Signature=SESAME",
        "pip install git+https://ghp_SESAME0123456789abc@host/lab/tools",
        "url = 'https://host/a?t=SESAME0123456789abc'",
        'PASSWORD: str = "SESAME"',
        "HEADERS = {'Authorization': 'Bearer SESAME'}",
        "os.environ['LAB_TOKEN'] = 'SESAME0123456789'",
        "KEY = 'SESAME-from-outside'",
    ],
)
def test_a_secret_is_found_and_not_repeated(monkeypatch, line):
    monkeypatch.setenv("LAB_KEY", "SESAME-from-outside")

    assert first_secret(f"import os\n{line}\n") == concealed(line) != line
    assert "SESAME" not in concealed(line)


@pytest.mark.parametrize(
    "line",
    [
        "# See https://journal.example/article?id=10.1371/journal.pbio.3000388",
        "MODEL = 'https://host/files/model.onnx?download=1'",
        "ssh://git@host/lab/tools",
        "token = 'channel'",
        "KEY = 'mean_intensity'",
        "password = os.environ['LAB_PASSWORD']",
        "HEADERS = {'Authorization': f'Bearer {KEY}'}",
    ],
)
def test_ordinary_code_holds_no_secret(line):
    assert first_secret(line) is None


def test_the_path_of_a_key_file_is_no_secret(monkeypatch, tmp_path):
    monkeypatch.setenv("CLOUD_CREDENTIALS", str(tmp_path))

    assert concealed(str(tmp_path)) == str(tmp_path)


def test_what_is_stored_differs_with_the_secret_and_does_not_hold_it():
    first, again, other = (without_secrets({"a": [f"https://ada:{each}@host", 2]}) for each in ("ONE", "ONE", "TWO"))

    assert first == again == without_secrets(first) != other
    assert first["a"][1] == 2
    assert "ONE" not in repr(first)


def test_an_error_keeps_its_type_and_loses_its_secrets():
    url, password = "https://ada:SESAME@host/a", "SESAME\\typed"
    note_input("db_password", password)
    error = KeyError(password, 3)
    error.__cause__ = FileNotFoundError(2, "No such file", url)
    error.add_note(f"Reading {url}.")

    conceal_error(error)

    text = "".join(traceback.format_exception(error))
    assert "SESAME" not in text
    assert "[Errno 2] No such file: 'https://***@host/a'" in text
    assert error.args == ("***", 3)
