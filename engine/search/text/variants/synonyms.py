"""A collection's synonyms: checking them as they are given, and finding those of a search's words."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_SYNONYM_TEXT, MAX_SYNONYM_WORDS, MAX_SYNONYMS_IN_GROUP
from keyrange.records.definition import SynonymGroups
from keyrange.records.values import store_text
from keyrange.search.text.analysis.tokens import Analyzer
from keyrange.search.text.index import SecondTextIndex, TextIndex
from keyrange.search.text.variants.typed import Terms, TypedText


def checked_synonyms(groups: Iterable[Sequence[str]]) -> SynonymGroups:
    if isinstance(groups, str | bytes | dict) or not isinstance(groups, Iterable):
        raise _not_groups(groups)
    checked, size, analyzer = [], 0, Analyzer(SecondTextIndex.version, [], 1, b"")
    for group in islice(groups, MAX_SYNONYM_TEXT):
        if not isinstance(group, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in group):
            raise _not_groups(group)
        if not 2 <= len(group) <= MAX_SYNONYMS_IN_GROUP:
            raise InvalidInputError(f"a group has 2 to {MAX_SYNONYMS_IN_GROUP} synonyms, not {group!r:.80}")
        if (size := size + sum(map(len, group))) > MAX_SYNONYM_TEXT:
            raise InvalidInputError(f"a collection's synonyms are limited to {MAX_SYNONYM_TEXT:,} characters")
        for synonym in group:
            roles = [token[0] for token in analyzer.tokens(store_text(synonym).encode())]
            if not 0 < roles.count("word") + roles.count("character") <= MAX_SYNONYM_WORDS:
                raise InvalidInputError(
                    f"a synonym has 1 to {MAX_SYNONYM_WORDS} words or Chinese characters, not {synonym!r:.80}"
                )
        checked.append(tuple(map(str.__str__, group if isinstance(group, Sequence) else sorted(group))))
    return tuple(checked)


def _not_groups(given: object) -> TypeError:
    return TypeError(f"synonyms are lists of texts, as in [['bakery', 'bakehouse']]; not {given!r:.60}")


class Synonyms:
    def __init__(self, index: TextIndex, groups: SynonymGroups) -> None:
        # By each form of a synonym, the groups that it is in, each as the forms of each of its members.
        self._groups: dict[Terms, list[list[list[Terms]]]] = {}
        for group in groups:
            typed = [text for synonym in group if (text := TypedText(index, synonym.encode())).words]
            members = [text.forms(0, len(text.words)) for text in typed]
            for form in {form for forms in members for form in forms}:
                self._groups.setdefault(form, []).append(members)
        self._most_terms = max(map(len, self._groups), default=0)

    def of(self, text: TypedText) -> Iterator[tuple[int, int, list[Terms]]]:
        """For the words from `first` up to `stop` that have any: (first, stop, the forms of their synonyms)."""
        if not self._groups:
            return
        count = len(text.words)
        spans = {(at, stop) for at in range(count) for stop in range(at + 1, min(at + self._most_terms, count) + 1)}
        # Any number of words may be joined into one term.
        for first, stop in sorted(spans.union(each[:2] for each in text.spellings)):
            own = text.forms(first, stop)
            groups = (members for form in own for members in self._groups.get(form, ()))
            if others := {form for members in groups for forms in members for form in forms}.difference(own):
                yield first, stop, sorted(others)
