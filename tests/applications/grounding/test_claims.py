"""An answer's sentences become claims as a reader would understand them."""

import pytest

from nli_jax.applications.grounding.claims import read_claims


def statements(answer, question=""):
    return [
        readings for claim in read_claims(answer, question, 500) for readings in claim.statements
    ]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Sure! The fee is **$5** [1]. I hope this helps!", ["The fee is $5."]),
        ("Based on the given passages, the fee is $5 (Passage 2).", ["The fee is $5."]),
        ("The passages do not say when, but the fee is $5.", ["The fee is $5."]),
        ("Here is a summary: the fee is $5.", ["The fee is $5."]),
        ("## Summary\nThe fee is $5. Shall I go on?", ["The fee is $5."]),
        ("# The drug cures cancer in 2 days", ["The drug cures cancer in 2 days."]),
        ("We do not lend:\n- maps\n- films", ["We do not lend: Maps.", "We do not lend: Films."]),
        ("### Kettle K2\n- Holds three litres", ["Kettle K2: Holds three litres."]),
        ("| Ticket | Price |\n|-|-|\n| Child | $4 |", ["Ticket: Child, Price: $4."]),
        ("The fee is $5.\n\nSources:\n[1] https://example.org/fees", ["The fee is $5."]),
        (
            "The drug cures flu in two ways:\n1. The virus is killed by it.",
            ["The drug cures flu in two ways.", "The virus is killed by it."],
        ),
        ("The fee is $5.\n\n## References\n1. Price list of 2020", ["The fee is $5."]),
        ("Feel free to bring a dog.", ["Feel free to bring a dog."]),
        ("Thirty points.", ["Thirty points."]),
        ("I don't know.", []),
        ("```\nfee = 5\n```", []),
    ],
)
def test_markup_and_courtesies_fall_away_and_every_claim_stays(answer, expected):
    assert statements(answer) == [(text,) for text in expected]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Halden Marine is in Bergen. It runs four plants.", ("Halden Marine runs four plants.",)),
        ("Ines Kral is a painter. She is 40. Her son is six.", ("Ines Kral's son is six.",)),
        ("# Kettle K2\nIt is made of glass.", ("Kettle K2 is made of glass.",)),
        ("The firm sells a kettle. It is red.", ("The firm is red.", "The kettle is red.")),
        ("Halden Marine is old. It makes:\n- ropes", ("Halden Marine makes: Ropes.",)),
        ("The firm is old. It is hard to find.", ("It is hard to find.",)),
    ],
)
def test_a_pronoun_is_replaced_by_what_it_points_to(answer, expected):
    assert statements(answer)[-1] == expected


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Is the shop open on Sundays?", "Yes", ["The shop is open on Sundays."]),
        ("Is the shop open on Sundays?", "No, it isn't.", ["The shop is not open on Sundays."]),
        ("Does the policy cover water damage?", "No.", ["The policy does not cover water damage."]),
        ("Was Ines Kral born in Brno?", "**Yes** [1].", ["Ines Kral was born in Brno."]),
        ("Hello. Can I return a kettle?", "Yes!", ["You can return a kettle."]),
        ("Is parking free?", "No, it costs $5.", ["Parking is not free.", "Parking costs $5."]),
        ("When was the firm set up?", "In 2009.", ["When was the firm set up? In 2009."]),
        ("", "No dogs are allowed.", ["No dogs are allowed."]),
    ],
)
def test_a_short_answer_is_read_with_its_question(question, answer, expected):
    assert statements(answer, question) == [(text,) for text in expected]
