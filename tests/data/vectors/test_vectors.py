import bz2
import collections
import gzip
import io
import lzma
import tracemalloc
import zipfile

import numpy as np
import pytest

from nli_jax import InputError
from nli_jax.data.vectors import files as vector_files
from nli_jax.data.vectors.files import read_vectors
from nli_jax.data.vectors.table import WordVectors
from tests.samples import SHARED, needs_shared

WORDS = ["the", "Cat", "cat", "zoë", "3", "rare"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 4)).astype(np.float32)
TABLE[0] = np.frombuffer(b"  \n?" * 4, "<f4")  # Bytes that look like separators.
GLOVE = "".join(
    f"{w} {' '.join(map(str, v))}\n" for w, v in zip(WORDS, TABLE, strict=True)
).encode()
HEADER = f"{len(WORDS)} 4\n".encode()


def binary(end):
    rows = (w.encode() + b" " + v.tobytes() + end for w, v in zip(WORDS, TABLE, strict=True))
    return HEADER + b"".join(rows)


def zipped(content, name="vectors.txt"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


FORMATS = {
    "glove": GLOVE,
    "windows": b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b"\r\n"),
    "word2vec": HEADER + GLOVE.replace(b"\n", b" \n"),
    "binary": binary(b"\n"),
    "binary without newlines": binary(b""),
}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_common_and_the_wanted_words(name, compress, tmp_path):
    (tmp_path / "vectors").write_bytes(compress(FORMATS[name]))
    words, table = read_vectors(str(tmp_path / "vectors"), first=3, wanted={"rare", "absent"})
    assert words == ["the", "cat", "zoë", "rare"]
    np.testing.assert_array_equal(table, TABLE[[0, 2, 3, 5]])


def test_words_may_hold_spaces(tmp_path):
    (tmp_path / "v").write_bytes(b"a 1 2\n. . . 3 4\n. 5 6\n.\xc2\xa0. 7 8\n")
    words, table = read_vectors(str(tmp_path / "v"), first=9)
    assert words == ["a", ". . .", ".", ".\xa0."]
    assert table[:, 0].tolist() == [1, 3, 5, 7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1 has no vector"),
        (b"just some text\n", "line 1 has no vector"),
        (b"a 1 2\nb 1\n", "line 2"),
        (b"a 1 2\nb 1 x\n", "line 2"),
        (b"a 1 2\nb 1 nan\n", "not finite"),
        (b"a 1 2\nb 1 1e99\n", "not finite"),
        (b"14 0\n-1", "size of 0"),
        (b"a 1 2\rb 3 4\r", "CR alone"),
        pytest.param(b"2 " + b"9" * 5000 + b"\n", "not finite", id="long number"),
        (binary(b"\n")[:-9], "cut short"),
        (gzip.compress(GLOVE)[:-20], "cut short"),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damage_is_named(content, message, tmp_path):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vectors(str(tmp_path / "v"), first=9)


def test_reading_streams(tmp_path):
    row = " 0.123456" * 100
    (tmp_path / "v").write_text("".join(f"w{number}{row}\n" for number in range(20_000)))
    tracemalloc.start()
    words, _ = read_vectors(str(tmp_path / "v"), first=1, wanted={"w19999"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert words == ["w0", "w19999"]
    assert peak < (tmp_path / "v").stat().st_size / 10


def test_named_vectors_are_read_from_their_zip(tmp_path, monkeypatch):
    (tmp_path / "glove.6B.zip").write_bytes(zipped(GLOVE, "glove.6B.300d.txt"))
    monkeypatch.setenv("NLI_JAX_DATA", str(tmp_path))
    assert read_vectors("glove-6b", first=1)[0] == ["the"]


@pytest.mark.parametrize("seed", range(3))
def test_normalized_vectors_are_centred_on_the_tokens_and_have_one_norm(seed):
    random = np.random.default_rng(seed)
    table = random.normal(1.0, 0.4, (len(WORDS), 300)).astype(np.float32)
    rows = random.integers(0, len(WORDS) - 1, 40)
    counts = collections.Counter([*(WORDS[row] for row in rows), "unknown"])
    vectors = WordVectors(WORDS, table.copy(), 1.0, 0.4).normalized(counts, 2.5)
    centred = table - table[rows].mean(axis=0)
    expected = [2.5 * vector / np.sqrt(vector @ vector) for vector in centred]
    np.testing.assert_allclose(vectors.lookup(WORDS), expected, atol=1e-5)
    assert np.linalg.norm(vectors.lookup(["unknown"])) == pytest.approx(2.5, rel=0.1)


def test_normalizing_needs_no_pretrained_vector_and_survives_the_mean_itself():
    random = WordVectors.read("random", ()).normalized({"cat": 1}, 2.0)
    assert np.linalg.norm(random.lookup(["cat"])) == pytest.approx(2.0, rel=0.1)
    alone = WordVectors(["cat"], np.ones((1, 4), np.float32), 0.0, 1.0).normalized({"cat": 3}, 2.0)
    assert alone.lookup(["cat"]).tolist() == [[0.0] * 4]


def test_a_saved_deiste_has_normalized_vectors_for_unseen_words_too(trained):
    vectors = WordVectors.load(trained("deiste") / "model")
    np.testing.assert_allclose(np.linalg.norm(vectors.table, axis=1), 2.5, rtol=1e-5)
    assert vectors.deviation == pytest.approx(2.5 / np.sqrt(vectors.size))


def test_words_without_a_vector_differ_and_repeat():
    first, second, again = WordVectors.read("random", ()).lookup(["blick", "wug", "blick"])
    assert np.array_equal(first, again)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.2


@needs_shared
def test_real_glove():
    words, table = read_vectors(str(SHARED / "glove_samples/glove.840B.300d_top256.txt"), first=999)
    assert (words[:3], table.shape) == ([",", ".", "the"], (224, 300))


def test_a_large_file_is_parsed_once_until_it_or_its_cache_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NLI_JAX_CACHE", str(tmp_path))
    monkeypatch.setattr(vector_files, "_LARGE_FILE_BYTES", 0)
    parse, parsings = vector_files.read_vectors, []
    monkeypatch.setattr(vector_files, "read_vectors", lambda *a: (parsings.append(a), parse(*a))[1])
    path = tmp_path / "vectors.txt"

    def read(*wanted):
        words, table = vector_files.cached_vectors(str(path), 1, wanted)
        return words, table.tolist(), len(parsings)

    path.write_text("a 1 2\nb 3 4\n")
    assert read() == read() == (["a"], [[1, 2]], 1)
    (cached,) = (tmp_path / "vectors").iterdir()
    cached.write_bytes(cached.read_bytes().replace(np.float32(2).tobytes(), b"oops"))
    assert read() == read() == (["a"], [[1, 2]], 2)
    assert read("b") == (["a", "b"], [[1, 2], [3, 4]], 3)
    path.write_text("a 5 66\n")
    assert read() == (["a"], [[5, 66]], 4)


def test_a_word_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "vectors").write_bytes("the 1 2\ncafé 3 4\n".encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_vectors(str(tmp_path / "vectors"), first=5)
