"""Splitting a typed query into what is wanted and where."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from keyrange.errors import InvalidInputError
from keyrange.extras import require
from keyrange.host.forks import Unforkable
from keyrange.records.columns import Column
from keyrange.search.hit import Hit
from keyrange.search.page import Page
from keyrange.search.text.analysis.first import FIRST

MAX_QUERY, MAX_PLACE_WORDS, CANDIDATES = 200, 6, 200
HAN = re.compile("([\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+)")
# Words that tie a place to the rest, and belong to neither.
BEFORE_PLACE = {"in", "near", "at", "around", "在"}
AFTER_PLACE = {"的", "附近", "周边", "周邊"}
# Suffixes such as "province" and "city". A Chinese place is as often named without one as with it.
RANKS = "省市区區县縣镇鎮"


class Gazetteer(Protocol):
    @property
    def columns(self) -> list[Column]: ...
    def search(self, text: str, *, limit: int) -> Page: ...


class ParsedQuery(NamedTuple):
    """`what` is text for `search`. `where` is the gazetteer's hit, or None if the query names no place."""

    what: str
    where: Hit | None


class Word(NamedTuple):
    start: int
    end: int


def _cuts(text: str) -> tuple[list[Word], list[Word]]:
    """Coarse words, which follow one another, and the finer ones inside long Chinese words."""
    coarse, fine = [], []
    for token in re.finditer(r"[^\s,，、;；]+", text):
        at = token.start()
        for piece in filter(None, HAN.split(token[0])):
            if HAN.match(piece):
                require("rjieba", "zh")
                with Unforkable():
                    import rjieba

                coarse += [Word(at + start, at + end) for _, start, end in rjieba.tokenize(piece)]
                fine += [Word(at + start, at + end) for _, start, end in rjieba.tokenize(piece, "search")]
            else:
                coarse.append(Word(at, at + len(piece)))
            at += len(piece)
    return coarse, fine


def _spans(text: str, coarse: list[Word], fine: list[Word]) -> list[Word]:
    """The stretches of text that could name a place, likeliest first.

    Those after a word such as "in" lead, then those of whole words, then longer ones, then later ones.
    """
    spans = {
        Word(word.start, last.end): (index > 0 and text[slice(*coarse[index - 1])].lower() in BEFORE_PLACE, True)
        for index, word in enumerate(coarse)
        for last in coarse[index : index + MAX_PLACE_WORDS]
    }
    for word in fine:
        spans.setdefault(word, (False, False))
    return sorted(spans, key=lambda span: (*spans[span], span.end - span.start, span.start), reverse=True)


def _spelling(name: str) -> str:
    return "".join(FIRST.fold(name).replace("'", "").split())


def _names(hit: Hit, columns: list[str]) -> Iterator[str]:
    for column in columns:
        value = hit.record[column]
        yield from map(_spelling, value if isinstance(value, list) else [value] if value else [])


def _place_named(name: str, gazetteer: Gazetteer, columns: list[str]) -> Hit | None:
    """The gazetteer's place of this name. Of several, the most populous, if there is a `population` column."""
    bare = name[:-1] if len(name) > 2 and name[-1] in RANKS else name
    wanted, hits = _spelling(name), gazetteer.search(bare, limit=CANDIDATES)
    others = {_spelling(bare), *(wanted + rank for rank in RANKS if len(name) > 1 and HAN.match(name))}
    for spellings in {wanted}, others:
        if named := [hit for hit in hits if not spellings.isdisjoint(_names(hit, columns))]:
            return max(named, key=lambda hit: size if isinstance(size := hit.record.get("population"), int) else 0)
    return None


def parse_query(text: str, gazetteer: Gazetteer) -> ParsedQuery:
    """Splits "coffee in Berlin" or "海淀区咖啡". The gazetteer is a collection whose searchable columns name places."""
    if not isinstance(text, str):
        raise TypeError(f"text must be str, not {type(text).__name__}")
    if len(text) > MAX_QUERY:
        raise InvalidInputError(f"a query to parse is limited to {MAX_QUERY} characters")
    columns = [column.name for column in gazetteer.columns if column.search]
    coarse, fine = _cuts(text)
    for span in _spans(text, coarse, fine):
        name = text[span.start : span.end]
        if name.lower() not in BEFORE_PLACE and _spelling(name) and (hit := _place_named(name, gazetteer, columns)):
            before = [text[start : min(end, span.start)] for start, end in coarse if start < span.start]
            after = [text[max(start, span.end) : end] for start, end in coarse if end > span.end]
            if before and before[-1].lower() in BEFORE_PLACE:
                before.pop()
            while after and after[0] in AFTER_PLACE:
                after.pop(0)
            return ParsedQuery(" ".join(before + after), hit)
    return ParsedQuery(" ".join(text[start:end] for start, end in coarse), None)
