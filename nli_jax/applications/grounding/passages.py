"""Chooses the passages of the sources that a claim is checked against."""

import collections
import functools
import heapq
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from nli_jax.applications.grounding.prose import as_prose, leading_name, topic_of
from nli_jax.applications.grounding.results import Evidence
from nli_jax.applications.grounding.sentences import points_outside, split_sentences, stands_alone
from nli_jax.applications.grounding.words import stems
from parser_port.tokenizer import replace_surrogates

Place = tuple[int, int]  # The number of a source, and of a sentence in it.
Passage = tuple[Place, ...]  # Sentences that are read together, in the order of their sources.
_CANDIDATES = 60  # How many of the best-matching sentences a passage is chosen from.
_CONJUNCTION = re.compile(r";|\b(?:and|but|while|whereas)\b")


class Sources:
    """The sources of an answer, split into sentences and indexed by their content words.

    `length` counts the tokens of a text as the model does. No sentence is kept longer than
    `longest_sentence` characters.
    """

    def __init__(self, texts: Sequence[str], length: Callable[[str], int], longest_sentence: int):
        self._texts, self._longest_context = texts, 3 * longest_sentence
        self._sentences = [
            split_sentences(replace_surrogates(t), longest_sentence, has_pages=True) for t in texts
        ]
        self._length = functools.cache(lambda place: length(self._text(place)) + 1)
        self._stems = functools.cache(lambda place: frozenset(stems(self._text(place))))
        self._places: dict[str, list[Place]] = collections.defaultdict(list)
        self.non_empty = [source for source, sentences in enumerate(self._sentences) if sentences]
        self._sentence_count = sum(map(len, self._sentences))
        for source, sentences in enumerate(self._sentences):
            for number, sentence in enumerate(sentences):
                for stem in set(stems(sentence.text)):
                    self._places[stem].append((source, number))

    def _text(self, place: Place) -> str:
        return self._sentences[place[0]][place[1]].text

    def _governed(self, place: Place) -> list[Place]:
        """Returns a sentence followed by the sentences that govern it, as far as they fit."""
        source, number = place
        places = [place, *((source, n) for n in self._sentences[source][number].governors)]
        totals = itertools.accumulate(len(self._text(each)) for each in places)
        return places[: sum(total <= self._longest_context for total in totals) or 1]

    def _stems_of(self, places: Iterable[Place]) -> set[str]:
        return set().union(*map(self._stems, places))

    def _weights(self, claim: str) -> dict[str, float]:
        """Returns the claim's stems that the sources have, with their inverse frequencies."""
        found = (stem for stem in stems(claim) if stem in self._places)
        return {s: math.log(1 + self._sentence_count / len(self._places[s])) for s in found}

    def _matches(self, weights: dict[str, float]) -> dict[Place, set[str]]:
        """Returns the sentences that match a claim best, in order, with the claim's stems in each.

        A sentence also has the stems of its governors, such as its heading.
        """
        direct: dict[Place, float] = collections.defaultdict(float)
        for stem, weight in weights.items():
            for place in self._places[stem]:
                direct[place] += weight

        def with_governors(place: Place) -> float:
            return direct[place] + sum(direct.get(p, 0) for p in self._governed(place)[1:]) / 1e3

        best = heapq.nlargest(_CANDIDATES, sorted(direct), key=with_governors)
        found = {place: self._stems_of(self._governed(place)) & weights.keys() for place in best}
        return dict(sorted(found.items(), key=lambda item: -math.fsum(weights[s] for s in item[1])))

    def fits(self, budget: int) -> bool:
        """Returns whether all of the sources together have at most `budget` tokens."""
        places = ((s, n) for s, text in enumerate(self._sentences) for n in range(len(text)))
        return all(total <= budget for total in itertools.accumulate(map(self._length, places)))

    def passage(
        self, claim: str, budget: int, *, fill: bool = False, source: int | None = None
    ) -> Passage:
        """Returns the sentences to read for a claim, in about `budget` tokens at most.

        Sentences are taken greedily, each for the claim's rare words that are not yet covered, and
        each brings the sentences that govern it. With `fill`, the rest of the budget goes to other
        matching sentences and then to neighbours. With `source`, the first comes from that source.
        """
        weights = self._weights(claim)
        left, covered, chosen = self._matches(weights), set[str](), set[Place]()

        def add(place: Place) -> bool:
            wanted = set(self._governed(place))
            fits = sum(map(self._length, chosen | wanted)) <= budget
            if chosen and not (fits and self._may_join(claim, chosen, wanted)):
                return False
            if chosen and self._confuses_names(claim, chosen | wanted):
                return False
            chosen.update(wanted)
            return True

        def gain(place: Place) -> tuple[bool, float]:
            is_first = not chosen and place[0] == source
            return is_first, math.fsum(weights[stem] for stem in left[place] - covered)

        while left:
            place = max(left, key=gain)
            if not (fill or gain(place)[1]):
                break
            found = left.pop(place)
            covered |= found if add(place) else set()
        if not chosen:  # The claim may be a paraphrase, with none of the sources' words.
            add((self.non_empty[0] if source is None else source, 0))
        if fill:
            for place in self._neighbours(sorted(chosen), reach=budget // 2):
                add(place)
        return tuple(sorted(chosen))

    def windows(self, claim: str, count: int) -> list[Passage]:
        """Returns short passages for a claim: the best sentences, each with its governors.

        A whole sentence that does not open with a pronoun also comes without its antecedents.
        """
        found = []
        for source, number in list(self._matches(self._weights(claim)))[:count]:
            governed = set(self._governed((source, number)))
            found.append(governed)
            if stands_alone(self._sentences[source], number):
                antecedents = self._sentences[source][number].antecedents
                found.append(governed - {(source, n) for n in antecedents})
        return [tuple(sorted(places)) for places in found]

    def rivals(self, claim: str, read: set[int]) -> list[int]:
        """Returns the sources outside `read` that match a claim at least half as well as any."""
        weights = self._weights(claim)
        worth: dict[int, float] = {}
        for (source, _), found in self._matches(weights).items():
            worth.setdefault(source, math.fsum(weights[stem] for stem in found))
        worth = worth or dict.fromkeys(self.non_empty, 0)
        least = max(worth.values()) / 2
        return [source for source in worth if source not in read and worth[source] >= least]

    def _neighbours(self, places: list[Place], reach: int) -> Iterator[Place]:
        """Yields the sentences around `places`, the nearest first, and none twice."""
        seen = set(places)
        for distance, (source, number) in itertools.product(range(1, reach), places):
            for near in ((source, number + distance), (source, number - distance)):
                if near not in seen and 0 <= near[1] < len(self._sentences[source]):
                    seen.add(near)
                    yield near

    def _may_join(self, claim: str, chosen: set[Place], wanted: set[Place]) -> bool:
        """Says whether sentences of one source may be read beside those chosen from others.

        They must not fuse into a statement that neither source makes. So neither may begin in the
        middle of a sentence or with a pronoun, and they must both name something in the claim, or
        be about different conjuncts of it.
        """
        source = min(wanted)[0]
        others = {place for place in chosen if place[0] != source}
        if not others:
            return True
        if any(points_outside(self._sentences[s][n]) for s, n in chosen | wanted):
            return False
        if len(others) < len(chosen):
            return True
        conjuncts = [set(stems(part)) for part in _CONJUNCTION.split(claim)]
        new_stems, other_stems = self._stems_of(wanted), self._stems_of(others)
        is_separate = not any(part & new_stems and part & other_stems for part in conjuncts)
        return is_separate or bool(new_stems & other_stems & set().union(*conjuncts))

    def _confuses_names(self, claim: str, places: set[Place]) -> bool:
        """Says whether a passage has the claim's subject, and its predicate for another name.

        Models take "Brisa was set up in 2009. It runs four plants. Halden is in Bergen." to mean
        that Halden runs four plants.
        """
        name = set(stems(leading_name(claim)))
        rest = set(stems(claim)) - name
        return bool(name & self._stems_of(places)) and any(
            2 * len(rest & self._stems(place)) > len(rest)
            and topic_of(self._sentences[place[0]], place[1])
            and not name & self._stems_of(self._governed(place))
            for place in places
        )

    def premise(self, places: Passage) -> str:
        """Returns the chosen sentences as the text that the model reads."""
        return " ".join(
            as_prose(self._sentences[source], [number for _, number in group])
            for source, group in itertools.groupby(places, key=lambda place: place[0])
        )

    def evidence(self, places: Passage) -> list[Evidence]:
        """Returns the chosen sentences as stretches of the sources, with neighbours joined."""
        found = []
        for _, run in itertools.groupby(enumerate(places), lambda n: (n[1][0], n[1][1] - n[0])):
            (source, first), *rest = (place for _, place in run)
            sentences = self._sentences[source]
            start, end = sentences[first].start, sentences[first + len(rest)].end
            found.append(Evidence(source, start, end, self._texts[source][start:end]))
        return found

    def coverage(self, claim: str, places: Passage | None = None) -> float:
        """Returns the share of the claim's content words that are at `places`, or in any source."""
        wanted = set(stems(claim))
        present = self._places.keys() if places is None else self._stems_of(places)
        return sum(stem in present for stem in wanted) / len(wanted) if wanted else 1.0
