import pytest

from parser_port import InputError
from parser_port.io import text_files
from parser_port.io.text_files import read_lines


def read(tmp_path, content, encoding=""):
    (tmp_path / "text").write_bytes(content)
    return "".join(read_lines(tmp_path / "text", None, encoding))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
@pytest.mark.parametrize("before", [0, 2, 20_000])
def test_the_usual_encodings_are_read_and_any_but_utf8_is_announced(
    encoding, before, tmp_path, caplog
):
    for last in ("A café.\n", "It costs 5 €", "\u201eSpaß\u201c \u2013 CAFÉ\u201d\n"):
        text = "A plain line.\n" * before + last
        assert read(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == text
    assert ("--encoding" in caplog.text) == (not encoding.startswith("utf-8"))


def test_a_block_may_end_anywhere(tmp_path, monkeypatch):
    text = "A plain line\r\n" + "Zoë \U0001f600 said\r\nso\rand\x85left\n" * 9
    for size in range(24, 60):
        monkeypatch.setattr(text_files, "_BLOCK_BYTES", size)
        assert read(tmp_path, text.encode()) == text.replace("\r\n", "\n").replace("\r", "\n")


@pytest.mark.parametrize(
    "content",
    [
        "Кошка спит на диване.\n".encode("cp1251"),
        "Zoë naïvely ".encode() + b"\x92s here\n",
        "Zoë\n".encode() * 50_000 + b"caf\xe9\n",
    ],
    ids=["cp1251", "stray byte", "late stray byte"],
)
def test_another_encoding_never_passes_in_silence(content, tmp_path, caplog):
    try:
        read(tmp_path, content)
        message = caplog.text
    except InputError as error:
        message = str(error)
    assert "--encoding" in message


def test_a_named_encoding_is_used_and_held_to(tmp_path, caplog):
    assert read(tmp_path, "Да\n".encode("cp1251"), "cp1251") == "Да\n"
    assert not caplog.text
    with pytest.raises(InputError, match=r"line 20001: .*utf-8"):
        read(tmp_path, b"plain\n" * 20_000 + b"caf\xe9\n", "utf-8")
