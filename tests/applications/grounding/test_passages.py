"""A passage carries what governs it, and never joins two sources into one statement."""

import random

import pytest

from nli_jax.applications.grounding.passages import Sources
from nli_jax.applications.grounding.sentences import split_sentences
from tests.applications.grounding.documents import HARD, buried


def word_count(text):
    return len(text.split())


def premise(texts, claim, budget=60, **options):
    sources = Sources(texts, word_count, 500)
    return sources.premise(sources.passage(claim, budget, **options))


def sentences(text, longest=500):
    return [sentence.text for sentence in split_sentences(text, longest, has_pages=True)]


@pytest.mark.parametrize("wrap", [str, buried])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("list", "Members may not borrow: rare maps."),
        ("heading", "Kettle K1: It is made of steel. It holds one litre."),
        ("paragraphs", "Brisa Foods: The firm bakes biscuits. Brisa Foods: It runs four"),
        ("abbreviation", "Guests must not, under art. 7 subs. 3 of the rules, light a fire"),
        ("page break", "The inquiry saw no proof that the pilot was drunk."),
        ("hyphen", "to be unsafe for walkers."),
        ("pronoun", "Ines Kral is a sculptor. Ines Kral: She teaches in Linz."),
        ("table", "Ticket: Child, Price: 4 euros."),
        ("denial", "built by monks. That is not true."),
    ],
)
def test_a_passage_carries_what_governs_it(name, expected, wrap):
    document, claims = HARD[name]
    assert expected in premise([wrap(document)], next(iter(claims)))


@pytest.mark.parametrize(
    "document",
    [
        "Not covered:\n\u2022 floods\n\u2022 theft",
        "Not covered:\n\n(a) floods\n(b) theft",
        "Not covered:\nFloods\nTheft",
        "Not covered:\n\nFloods\n\nTheft",
        "**Not covered**\n\n1. floods\n2. theft",
        "Not covered\n===\n\n* floods\n* theft",
        "- Not covered\n  - floods\n  - theft\n- Covered\n  - fire",
        "Not covered:\n- floods\n\nPage 2 of 3\n\n- theft",
        "Home policy\n\nNot covered:\n- floods\n\n2\n\nHome policy\n\n- theft",
    ],
)
def test_an_item_keeps_its_lists_first_line_in_any_style(document):
    assert "not covered: theft" in premise([buried(document)], "Theft is paid for.").lower()


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("## Is theft covered?\n\nNo.", "Is theft covered? No."),
        ("Q: Is theft covered?\nA: Never.", "Is theft covered? A: Never."),
        ("- theft\n- fire\n\nNone of these is covered.", "None of these is covered."),
        ("Theft is covered. This does not apply abroad.", "not apply abroad"),
        ("We never cover " + "storms, floods, " * 90 + "or theft.", "We never cover"),
        ("EXCLUSIONS\n\nCrime\n\nKind: any\n\nTheft from a car.", "EXCLUSIONS: Crime:"),
    ],
)
def test_a_sentence_keeps_what_answers_or_limits_it(document, expected):
    assert expected in premise([buried(document)], "Theft is paid for.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Opens at nine\nThe owner is Greek", ["Opens at nine", "The owner is Greek"]),
        ("They denied that\nAda left. Rain fell.", ["They denied that Ada left.", "Rain fell."]),
        ("Nobody has shown that\n\fAda left.", ["Nobody has shown that Ada left."]),
        ("No sign that\n\nPage 2\nBig Report\n\nAda left.", ["No sign that Ada left."]),
        ("Dr. Li paid approx. 5 euros. Why?", ["Dr. Li paid approx. 5 euros.", "Why?"]),
        ("**It rained.** *It snowed.*", ["It rained.", "It snowed."]),
        ("It [rained](http://a.b).[1] It snowed [2, 3].", ["It rained.", "It snowed."]),
        ("\u96e8\u3002\u96ea", ["\u96e8\u3002", "\u96ea"]),
        ("2014.", ["2014."]),
        ("Use a < b & c_d_e <T>.", ["Use a < b & c_d_e <T>."]),
    ],
)
def test_sentences_survive_wrapping_markup_and_abbreviations(text, expected):
    assert sentences(text) == expected


@pytest.mark.parametrize("seed", range(60))
def test_sentences_are_in_order_short_enough_and_lose_no_word(seed):
    draw = random.Random(seed)
    parts = ["cat", "Dog", " sees ", ". ", " ", " ", "\n", "\n\n", "\r\n", ": ", ", ", "\u3002"]
    parts += [
        "\n- ",
        "\n# ",
        "**",
        " | ",
        "\n|-|-|\n",
        "\n```\n",
        "\n> ",
        "?",
        "\f",
        "x" * 90,
        "\u00e9",
    ]
    text, longest = "".join(draw.choices(parts, k=draw.randint(1, 200))), draw.randint(40, 90)
    found = split_sentences(text, longest, has_pages=False)
    offsets = [offset for sentence in found for offset in (sentence.start, sentence.end)]
    assert offsets == sorted(offsets)
    assert all(0 < sentence.end - sentence.start <= longest and sentence.text for sentence in found)
    inside = {place for sentence in found for place in range(sentence.start, sentence.end)}
    assert all(place in inside for place, letter in enumerate(text) if letter.isalpha())
    sources = Sources([text], word_count, longest)
    for fill in (False, True) if sources.non_empty else ():
        passage = sources.passage("The cat sees a dog.", 30, fill=fill)
        assert sources.premise(passage)
        assert all(text[e.start : e.end] == e.text for e in sources.evidence(passage))


@pytest.mark.parametrize(
    "second",
    ["It runs four plants.", "runs four plants.", "The firm runs four plants.", "Four plants run."],
)
@pytest.mark.parametrize("order", [1, -1])
def test_two_sources_never_fuse(second, order):
    texts = ["Halden Marine is based in Bergen.", second][::order]
    assert premise(texts, "Halden Marine runs four plants.", fill=True) in texts


@pytest.mark.parametrize(
    ("second", "claim"),
    [
        ("Ines teaches in Linz.", "Ines, who grew up in Brno, teaches in Linz."),
        ("The shop sells bread.", "Ines grew up in Brno and the shop sells bread."),
    ],
)
def test_sources_that_each_stand_alone_are_read_together(second, claim):
    assert premise(["Ines grew up in Brno.", second], claim) == f"Ines grew up in Brno. {second}"


@pytest.mark.parametrize("name", ["paragraphs", "later paragraph"])
def test_a_pronoun_is_not_read_beside_a_name_that_it_does_not_mean(name):
    read = premise(
        [buried(HARD[name][0])], "Halden Marine runs four plants in Porto.", 300, fill=True
    )
    assert "four plants" in read and "Halden" not in read


def test_a_text_without_sentence_ends_is_tokenised_at_most_once():
    counted = []
    text = " ".join(f"word{number % 977} and" for number in range(20_000))
    sources = Sources([text], lambda part: counted.append(len(part)) or word_count(part), 500)
    for length in range(1, 30):
        assert sources.passage(" ".join(f"word{n}" for n in range(length)), 300, fill=True)
    assert sum(counted) <= len(text)
