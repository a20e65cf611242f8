"""Seeded records and searches for a search box: words that are a typo, a prefix, a stem or a space apart."""

import re
from collections import Counter
from dataclasses import replace

import pytest
from bruteforce import answer
from places import SCALARS, World
from wording import Question

WORDS = """star starbucks bucks stars start shop shops shopping shape the of in park parks parking new york newyork nyc
bakery bakeries bakehouse bücker müller mueller muller wi-fi wifi wi fi mini-shops strasbourg strasburg starsbourg
in-the-park 10115 10117 北京 北京路 南京路 北京东路 东路 路 南京西路 咖啡 咖啡馆 茶馆""".split()  # noqa: SIM905
SYNONYMS = [["bakery", "bakehouse"], ["new york", "nyc"], ["wi-fi", "park", "star bucks"], ["咖啡馆", "茶馆", "shop"]]
FUSED = 1000


class SearchBoxWorld(World):
    def __init__(self, seed):
        super().__init__(seed)
        chance = self.chance
        for at in 0, 1:
            options = {"weight": chance.choice([1, 1, 3, 0.5, 2.25]), "language": chance.choice([None, "en"])}
            self.columns[at] = replace(self.columns[at], **options)
        self.synonyms = chance.sample(SYNONYMS, chance.choice([0, 2, 4]))
        self.commonness = [chance.choice([1, 1, 2, 12]) for _ in WORDS]

    def create(self, tenant, **options):
        places = tenant.create_collection("places", self.columns, **options)
        places.set_synonyms(self.synonyms)
        return places

    def words(self, most):
        words = self.chance.choices(WORDS, self.commonness, k=self.chance.randint(1, min(most, 6)))
        return " ".join(words)

    def tags(self):
        return list(dict.fromkeys(self.words(2) for _ in range(self.chance.randint(0, 2))))

    def typed(self):
        """Some neighbouring words of a record, or any, as a hasty user types them."""
        chance = self.chance
        words = (chance.choice([*self.records.values(), {"name": None}])["name"] or self.words(3)).split()
        start = chance.randrange(len(words))
        text = " ".join(words[start : start + chance.choice([1, 1, 2, 2, 3])] * chance.choice([1] * 9 + [2]))
        for _ in range(chance.choice([0, 0, 1, 1, 2])):
            at, letter = chance.randrange(len(text)), chance.choice("aers ")
            edits = (
                text[at + 1 :],
                letter + text[at:],
                letter + text[at + 1 :],
                text[at : at + 2][::-1] + text[at + 2 :],
            )
            text = (text[:at] + chance.choice(edits)).strip(" -") or text
        text = text.replace(" ", "") if chance.random() < 0.2 else text
        text = text[: chance.randint(1, len(text))] if chance.random() < 0.4 else text
        # The reference does not know that a hyphen joins no digits, nor that it joins initials across a space.
        return text.replace("-", " ") if re.search("[0-9]|- ", text) else text

    def conditions(self):
        chance = self.chance
        asked = super().conditions() if chance.random() < 0.5 else {}
        if "vector" in asked or chance.random() < 0.1:
            asked |= {"vector": self.vector(), "rank": "fusion"} if chance.random() < 0.7 else {}
        if "rank" in asked:
            asked.pop("order_by", None)
        asked |= {"text": self.typed(), "match": chance.choice(["all", "all", "any", "phrase"])}
        return asked | {option: True for option in ("prefix", "typos") if chance.random() < 0.5}

    def question(self, asked):
        columns = {each.name: (each.weight, each.language == "en") for each in self.columns[:2]}
        return Question(columns, self.synonyms, asked["text"], asked["match"], "prefix" in asked, "typos" in asked)

    def expected(self, collection, asked):
        # Rounding decides between scores that should be equal. So once those of the words alone are found right, the
        # engine's own are taken, and every other plan must then give just the same.
        words = {name: asked[name] for name in ("text", "match", "prefix", "typos") if name in asked}
        scores = {hit.id: hit.score for hit in collection.search(**words, limit=None, columns=[])}
        assert scores == pytest.approx(self.question(asked).scores(self.records), rel=1e-9), words
        asked = asked | {"scores": lambda *_: scores}
        if "rank" not in asked:
            return answer(self.records, self.metric, **asked)
        fused, distances = Counter(), {}
        for left_out in "vector", "text":
            ranked = answer(self.records, self.metric, **asked | {left_out: None, "order_by": ["-$score"]})
            for rank, (id, distance, _) in enumerate(ranked[:FUSED], 1):
                fused[id], distances[id] = fused[id] + 1 / (60 + rank), distance
        return [(id, distances[id], fused[id]) for id in sorted(fused, key=lambda id: (-fused[id], id))]

    def facets(self, ids, name):
        values = (self.records[id][name] for id in ids)
        counts = Counter(each for value in values for each in (value if isinstance(value, list) else [value]))
        counts.pop(None, None)
        return sorted(counts.items(), key=lambda item: (-item[1], item[0]))

    def check(self, collection, searches):
        chance = self.chance
        for name in [*SCALARS, "tags"]:
            assert list(collection.search(facets=[name]).facets[name].items()) == self.facets(self.records, name), name
        for _ in range(searches):
            asked, limit = self.conditions(), chance.choice([1, 3, 10, 10, 50, None])
            expected, cursor, step = self.expected(collection, asked), None, limit or len(self.records) + 1
            names = chance.sample([*SCALARS, "tags"], chance.choice([0, 1, 2]))
            for start in range(0, 3 * step, step):
                page = collection.search(**asked, limit=limit, after=cursor, facets=names, total=True, highlight=True)
                wanted = expected[start : start + step]
                assert [(hit.id, hit.distance_m, hit.score) for hit in page] == wanted, (asked, limit, start)
                assert page.total == len(expected), asked
                for name in names:
                    assert list(page.facets[name].items()) == self.facets([row[0] for row in expected], name), asked
                for hit in page[:5]:
                    assert hit.highlights == self.question(asked).highlights(hit.record), (asked, hit.record)
                assert (page.cursor is None) == (len(expected) <= start + step), (asked, limit, start)
                if (cursor := page.cursor) is None:
                    break
            assert collection.count(**asked) == len(expected), asked
