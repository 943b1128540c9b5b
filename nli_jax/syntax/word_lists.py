"""The English word lists that the rules use. They come from grammar, not from any test set."""


def listed(text: str) -> tuple[str, ...]:
    """Splits a text into words at spaces. An underscore joins the words of a phrase."""
    return tuple(word.replace("_", " ") for word in text.split())


# A sentence with one of these words need not entail its parts.
NEGATIONS = listed(
    "not n't no never none nothing nobody nowhere neither nor cannot without hardly scarcely "
    "barely rarely seldom lack lacks lacked deny denies denied refuse refuses refused "
    "fail fails failed prevent prevents prevented avoid avoids avoided except "
    "stop stops stopped"
)
QUANTIFIERS = listed(
    "all every each any few little only most many much both either everyone everybody everything "
    "anyone anybody anything half percent % almost nearly than too enough same first last"
)
CONDITIONS = listed("if unless whether or")
# Around these words, swapping two nouns keeps the meaning, or nearly.
SYMMETRIC_STEMS = listed(
    "meet met marr divorc resembl equal match join adjoin border touch cross intersect fight "
    "fought fac kiss hug dat encounter accompan parallel overlap combin merg "
    "mix link connect compar associat relat separat exchang swap shar mean meant "
    "becom becam remain involv "
    "represent constitut compris reflect mirror rival contradict complement balanc coincid"
)
VERB_ENDINGS = listed("e s es ed ing t y ies ied ying ged ging ped")  # These follow the stems.
SYMMETRIC_PREPOSITIONS = listed("with between near beside next as like among opposite alongside")
RECIPROCALS = listed(
    "together alone other another own myself yourself himself herself itself ourselves themselves "
    "similar different alike"
)
# "A former mayor" is not a mayor, and "a kind of box" is the box.
UNSAFE_ADJECTIVES = listed(
    "former fake false alleged so-called potential possible proposed supposed future would-be "
    "imaginary artificial apparent likely expected planned previous past other next virtual"
)
LIGHT_NOUNS = listed(
    "lot lots kind kinds sort sorts type types number part parts group couple rest bit series "
    "variety range majority amount one ones thing things way something someone today yesterday "
    "tomorrow time times fact example course"
)

PLACES = listed("behind near beside below above opposite in_front_of next_to across_from")
SPEAKERS = listed("she he they we I the_report the_witness her_brother our_guide the_committee")
# Factive verbs and veridical adverbs and connectives imply that their clause is true.
FACTIVE_VERBS = listed(
    "knew realized noticed discovered learned proved regretted revealed recalled remembered forgot "
    "found_out understood confirmed established"
)
NON_FACTIVE_VERBS = listed(
    "suspected claimed thought guessed imagined assumed feared hoped supposed believed dreamed "
    "alleged said speculated pretended"
)
NOUN_OR_CLAUSE_VERBS = listed("heard understood knew believed suspected accepted")
OBJECT_OPTIONAL_VERBS = listed(
    "left watched called visited attacked followed helped moved studied checked answered entered "
    "returned passed painted phoned"
)
VERIDICAL_ADVERBS = listed(
    "certainly clearly evidently fortunately unfortunately sadly luckily indeed in_fact "
    "undoubtedly surprisingly naturally of_course obviously"
)
HEDGING_ADVERBS = listed(
    "perhaps maybe possibly allegedly supposedly reportedly conceivably hopefully presumably "
    "arguably in_theory ideally with_luck probably"
)
VERIDICAL_CONNECTIVES = listed("because since although though after while even_though now_that")
HEDGING_CONNECTIVES = listed("if unless provided_that assuming_that supposing_that as_long_as")
TIME_CONNECTIVES = listed("when after while as once before because although")
