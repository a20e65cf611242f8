"""Text as a kind of index: checking a search's text and options, and choosing its clause."""

from collections.abc import Callable, Sequence
from functools import cached_property

from keyrange.checks import require_flag
from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_TERMS, MAX_TEXT
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.records.values import store_text
from keyrange.search.arguments import Conditions, Statistics, Weights
from keyrange.search.contract import Index, IndexKind
from keyrange.search.hit import Hit
from keyrange.search.text.analysis.second import NUMERO
from keyrange.search.text.clause import TermsClause, TextClause, weights_from
from keyrange.search.text.index import SecondTextIndex, TextIndex
from keyrange.search.text.variants.clause import VariantsClause
from keyrange.search.text.variants.highlights import add_highlights
from keyrange.search.text.variants.slots import Interpreter, too_many_words


class TextKind(IndexKind):
    index_types = TextIndex, SecondTextIndex

    def __init__(self, schema: Schema, indexes: list[Index]) -> None:
        super().__init__(schema, indexes)
        self._index = index = next((index for index in indexes if isinstance(index, TextIndex)), None)
        self._has_kindred = bool(schema.definition.synonyms or (index and index.languages))

    @staticmethod
    def weigher(conditions: Conditions) -> Callable[[Statistics], Weights] | None:
        return None if conditions.text is None else weights_from

    @cached_property
    def _interpreter(self) -> Interpreter:
        assert self._index is not None
        return Interpreter(self._index, self.schema.definition.synonyms)

    def clause(self, reading: Reading, conditions: Conditions) -> TextClause | None:
        text, match = conditions.text, conditions.match
        is_plain = conditions.prefix is False and conditions.typos is False and (match == "all" or match == "any")
        if not is_plain:
            _require_options(conditions)
        if text is None:
            return None
        if not isinstance(text, str):
            raise TypeError(f"text must be str, not {type(text).__name__}")
        if len(text) > MAX_TEXT:
            raise InvalidInputError(f"the text of a search is limited to {MAX_TEXT} characters")
        if not text or text.isspace():
            return None
        if (index := self._index) is None:
            raise InvalidInputError("this collection has no column with search=True to look for text in")
        encoded, match_all = store_text(text).encode(), match != "any"
        is_plain = is_plain and not self._has_kindred and NUMERO not in text
        terms = index.analyzer.plain_terms(encoded, match_all) if is_plain else None
        if terms is None:
            asked = self._interpreter.interpret(encoded, conditions)
            if (terms := asked.plain_terms()) is None:
                return VariantsClause(reading, index, asked)
        if len(terms) > MAX_TERMS:
            raise too_many_words()
        return TermsClause(reading, index, terms, match_all)

    def highlight(self, conditions: Conditions, hits: Sequence[Hit], seconds: float | None, most: int | None) -> None:
        """`most` bounds the spans of one column in one hit."""
        if self._index is not None:
            asked = self._interpreter.interpret((conditions.text or "").encode(), conditions)
            add_highlights(self._index, asked, hits, seconds, most)


def _require_options(conditions: Conditions) -> None:
    require_flag(conditions.prefix, "prefix")
    require_flag(conditions.typos, "typos")
    if conditions.match not in ("all", "any", "phrase"):
        raise InvalidInputError(f"match must be 'all', 'any' or 'phrase', not {conditions.match!r:.40}")
