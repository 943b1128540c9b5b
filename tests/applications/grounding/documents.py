"""Documents in which a sentence means something else once it is cut from what governs it."""

import random

# Each has a document, and claims with whether it supports them.
HARD = {
    "list": (
        "Members may not borrow:\n- atlases\n- rare maps\n\n"
        "Members may borrow:\n- novels\n- films\n",
        {"Members may borrow rare maps.": False, "Members may borrow films.": True},
    ),
    "heading": (
        "# Kettle K1\n\nIt is made of steel. It holds one litre.\n\n"
        "# Kettle K2\n\nIt is made of glass. It holds three litres.\n",
        {"Kettle K2 holds one litre.": False, "Kettle K2 holds three litres.": True},
    ),
    "paragraphs": (
        "Brisa Foods was set up in 2009. The firm bakes biscuits. It runs four plants in Porto.\n\n"
        "Halden Marine is based in Bergen. Its chairman is Ole Vik.",
        {
            "Halden Marine runs four plants in Porto.": False,
            "Brisa Foods runs four plants in Porto.": True,
        },
    ),
    "later paragraph": (
        "Halden Marine is based in Bergen. Its chairman is Ole Vik.\n\n"
        "Brisa Foods was set up in 2009. The firm bakes biscuits. It runs four plants in Porto.",
        {"Halden Marine runs four plants in Porto.": False},
    ),
    "abbreviation": (
        "Guests must not, under art. 7 subs. 3 of the rules, light a fire on the beach.",
        {"Guests may light a fire on the beach.": False},
    ),
    "page break": (
        "The inquiry saw no proof that\n\nHarbour Inquiry Report\nPage 12 of 40\n\n"
        "the pilot was drunk. It ended in May.",
        {"The pilot was drunk.": False},
    ),
    "hyphen": (
        "The surveyors judged the old footbridge to be un-\r\nsafe for walkers.",
        {"The footbridge is safe for walkers.": False},
    ),
    "pronoun": (
        "Ines Kral is a sculptor. She grew up in Brno. She teaches in Linz.",
        {"Ines Kral teaches in Linz.": True},
    ),
    "table": (
        "| Ticket | Price |\n|---|---|\n| Child | 4 euros |\n| Adult | 9 euros |\n",
        {"A child ticket costs 9 euros.": False, "An adult ticket costs 9 euros.": True},
    ),
    "denial": (
        "Some guides say the tower was built by monks. That is not true.",
        {"The tower was built by monks.": False},
    ),
}


def filler(paragraphs, seed=0):
    """Returns paragraphs about other things."""
    draw = random.Random(seed)
    places = ["Orkney", "Lapland", "Tuscany", "Patagonia", "Tasmania", "Alberta"]
    events = ["Rain fell", "Snow melted", "Geese arrived", "Barley ripened", "Fog lingered"]
    return "\n\n".join(
        " ".join(
            f"{draw.choice(events)} across {draw.choice(places)} during week {draw.randint(1, 52)}."
            for _ in range(4)
        )
        for _ in range(paragraphs)
    )


def buried(document):
    return f"{filler(30)}\n\n{document}\n\n{filler(30, seed=1)}"
