import itertools

import pytest

from parser_port import InputError
from parser_port.io import text_files
from parser_port.io.text_files import read_lines


def read(tmp_path, content, encoding=""):
    (tmp_path / "text").write_bytes(content)
    return "".join(read_lines(tmp_path / "text", None, encoding))


@pytest.mark.parametrize(
    ("last", "encoding"),
    [
        *(("Zoë paid 5 €", utf) for utf in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
        ("It\u2019s a \u201cfine\u201d café \u2013 they said.\n", "cp1252"),
        ("Кошка спит на диване, а собака бежит по улице.\n", "cp1251"),  # noqa: RUF001
        ("Η γάτα κοιμάται στον καναπέ και ο σκύλος τρέχει.\n", "cp1253"),  # noqa: RUF001
        ("猫はソファで寝ていて、犬は通りを走っています。\n", "shift_jis"),
    ],
)
@pytest.mark.parametrize("before", [0, 2, 20_000])
def test_unicode_windows_1252_and_other_scripts_are_read(last, encoding, before, tmp_path):
    text = "A plain line.\n" * before + last
    assert read(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == text


def test_any_short_latin_text_is_read_correctly_or_refused(tmp_path):
    words = ["naïve", "5 €", "£3", "Müller", "it\u2019s", "20°C", "½", "µm", "Łódź", "koşuyor"]
    outcomes = set()
    for word, encoding in itertools.product(words, ("cp1252", "cp1250", "cp1254")):
        text = f"The guest said {word} and left.\n"
        if text.encode(encoding, "replace").decode("cp1252", "replace") == text:
            try:
                assert read(tmp_path, text.encode(encoding)) == text
                outcomes.add("read")
            except InputError as error:
                assert "--encoding" in str(error)
    assert outcomes == {"read"}


def test_a_block_may_end_anywhere(tmp_path, monkeypatch):
    text = "A plain line\r\n" + "Zoë \U0001f600 said\r\nso\rand\x85left\n" * 9
    for size in range(24, 60):
        monkeypatch.setattr(text_files, "_BLOCK_BYTES", size)
        assert read(tmp_path, text.encode()) == text.replace("\r\n", "\n").replace("\r", "\n")


@pytest.mark.parametrize(
    "content",
    [
        "Pies biegnie ulicą, a zwierzę się porusza.\n".encode("cp1250"),
        "The café opens at nine, they said. ".encode() * 9 + b"It\x92s here.\n",
        "Кошка спит на диване.\n".encode() * 9 + b"\xad\n",
        "Zoë\n".encode() * 50_000 + b"caf\xe9\n",
        b"It\x92s the guest\x92s turn.\n" * 9000 + "A café.\n".encode(),
    ],
    ids=["cp1250", "stray byte", "stray byte in Cyrillic", "late stray byte", "late UTF-8"],
)
def test_an_uncertain_or_mixed_encoding_is_refused(content, tmp_path):
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, content)


def test_a_named_encoding_is_used_and_enforced(tmp_path, caplog):
    assert read(tmp_path, "Да\n".encode("cp1251"), "cp1251") == "Да\n"
    assert not caplog.text
    with pytest.raises(InputError, match=r"line 20001: .*utf-8"):
        read(tmp_path, b"plain\n" * 20_000 + b"caf\xe9\n", "utf-8")
