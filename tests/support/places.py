"""Seeded records and searches, crowded where indexes go wrong: at the poles, at ±180°, and on top of each other."""

import random
from datetime import UTC, datetime, timedelta

from bruteforce import answer

from keyrange import Box, Column, Point

WORDS = ["coffee", "tea", "bar", "inn", "st", "7", "北京大学", "大学", "学", "x" * 70, "x" * 71]
CODES = ["", "a", "a\0", "a\0b", "ab", "b", "é", "z" * 255, "z" * 300, "z" * 300 + "a"]
SPOTS = [(90, 0), (-90, 30), (0, 180), (0, -180), (0, 0), (52.5, 13.4), (52.5, 13.4), (89.99, 179.99), (45, 90)]
SCALARS = {
    "code": lambda chance: chance.choice(CODES),
    "size": lambda chance: chance.choice([chance.randint(-4, 9), -(2**63), 2**63 - 1, -200, 70000, -70000]),
    "rating": lambda chance: chance.choice([0.0, -0.0, -1.5, 1e300, round(chance.uniform(0, 5), 1)]),
    "open": lambda chance: chance.random() < 0.7,
    "since": lambda chance: datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=chance.randint(-5, 5)),
}
TYPES = {"code": "text", "size": "int", "rating": "float", "open": "bool", "since": "timestamp"}


class World:
    """A collection's expected contents, and changes and searches to try on it."""

    def __init__(self, seed):
        self.chance, self.records = random.Random(seed), {}
        self.metric, self.dims = self.chance.choice(["cosine", "dot", "l2"]), self.chance.choice([3, 16, 35])
        self.columns = [
            Column("name", "text", search=True),
            Column("tags", "tags", search=True, index=self.chance.random() < 0.7),
            Column("at", "point"),
            Column("vector", "vector", dims=self.dims, metric=self.metric, index=self.chance.random() < 0.5),
            *(Column(name, type, index=self.chance.random() < 0.7) for name, type in TYPES.items()),
        ]

    def point(self):
        lat, lon = self.chance.choice(SPOTS)
        reach = self.chance.choice([0, 0, 1e-5, 0.01, 0.01, 2, 180])
        lat, lon = lat + self.chance.uniform(-reach, reach) / 2, lon + self.chance.uniform(-reach, reach)
        return Point(lat=max(-90, min(90, lat)), lon=lon if abs(lon) <= 180 else (lon + 180) % 360 - 180)

    def words(self, most):
        return " ".join(self.chance.choices(WORDS, [8, 5, 4, 3, 2, 1, 2, 2, 1, 1, 1], k=self.chance.randint(1, most)))

    def vector(self):
        return [float(self.chance.randint(-2, 2)) for _ in range(self.dims)]

    def tags(self):
        return self.chance.sample(WORDS[:5], self.chance.randint(0, 3))

    def record(self):
        values = {"name": self.words(self.chance.choice([2, 3, 14])), "tags": self.tags(), "at": self.point()}
        values |= {"vector": self.vector()} | {name: draw(self.chance) for name, draw in SCALARS.items()}
        return {name: None if self.chance.random() < 0.1 else value for name, value in values.items()}

    def batch(self, count):
        return {f"{self.chance.choice('aé')}{self.chance.randrange(400)}": self.record() for _ in range(count)}

    def where(self, nested=False):
        chance, where = self.chance, {}
        for name in chance.sample([*SCALARS, "tags"], chance.choice([1, 1, 2])):
            if chance.random() < 0.1:
                where[name] = {chance.choice(["eq", "ne"]): None}
            elif name == "tags":
                operation = chance.choice(["any", "all", "eq", "ne", "prefix"])
                operand = self.tags() if operation in ("any", "all") else chance.choice([*WORDS[:3], "t"])
                where[name] = {operation: operand}
            else:
                choices = ["eq", "ne", "lt", "lte", "gt", "gte", "in", *["prefix"] * 2 * (name == "code")]
                draw = SCALARS[name]
                where[name] = {
                    operation: [draw(chance) for _ in range(chance.randint(0, 3))]
                    if operation == "in"
                    else draw(chance)
                    for operation in chance.sample(choices, chance.choice([1, 1, 2]))
                }
        if chance.random() < 0.15:
            where = {"$not": where} | (self.where(True) if not nested and chance.random() < 0.5 else {})
        return {"$or": [where, self.where(True)]} if not nested and chance.random() < 0.2 else where

    def area(self):
        one, other = self.point(), self.point()
        box = Box(south=min(one.lat, other.lat), north=max(one.lat, other.lat), west=one.lon, east=other.lon)
        if self.chance.random() < 0.7:
            return box
        lat, lon = min(one.lat, 60), min(one.lon, 120)
        return {"type": "Polygon", "coordinates": [[[lon, lat], [lon + 60, lat], [lon, lat + 30], [lon, lat]]]}

    def conditions(self):
        chance, asked, keys = self.chance, {}, [*SCALARS, "$id"]
        if chance.random() < 0.45:
            asked |= {"text": self.words(chance.choice([1, 3])), "match": chance.choice(["all", "any"])}
        if chance.random() < 0.5:
            asked["near"] = self.point()
            keys += ["$distance"] * 3
            if chance.random() < 0.6:
                asked["radius_m"] = chance.choice([0, 1, 5e7, 10 ** chance.uniform(0, 7.7)])
        for name, share, draw in ("within", 0.25, self.area), ("where", 0.5, self.where), ("vector", 0.15, self.vector):
            if chance.random() < share:
                asked[name] = draw()
        keys += ["$score"] * 3 * ("text" in asked or "vector" in asked)
        if chance.random() < 0.4:
            asked["order_by"] = [chance.choice(["", "-"]) + key for key in chance.sample(keys, chance.randint(1, 3))]
        return asked

    def change(self, collection):
        """One write of any kind, to the collection and to the expected records."""
        chance, records = self.chance, self.records
        kind = chance.choice(["put_many", "load", "put", "update", "delete_many", "update_where", "delete_where"])
        if kind in ("put_many", "load") or len(records) < 150:
            batch = self.batch(chance.choice([20, 250]))
            getattr(collection, "load" if kind == "load" else "put_many")(batch)
            records |= batch
        elif kind == "put":
            for id, record in self.batch(5).items():
                collection.put(id, record)
                records[id] = record
        elif kind == "update":
            for id in chance.sample(sorted(records), 5):
                changes = dict(chance.sample(sorted(self.record().items()), 3))
                collection.update(id, changes)
                records[id] = records[id] | changes
        elif kind == "delete_many":
            ids = list(self.batch(60))
            assert collection.delete_many(ids) == sum(records.pop(id, None) is not None for id in ids)
        else:
            where, changes = self.where(), {"name": self.words(2), "size": 3, "at": self.point()}
            ids = [id for id, _, _ in answer(records, None, where=where)]
            arguments = (where, changes) if kind == "update_where" else (where,)
            assert getattr(collection, kind)(*arguments) == len(ids)
            for id in ids:
                if kind == "update_where":
                    records[id] = records[id] | changes
                else:
                    del records[id]

    def check(self, collection, searches):
        assert len(collection) == len(self.records)
        assert list(collection.scan()) == sorted(self.records.items())
        for _ in range(searches):
            asked, limit = self.conditions(), self.chance.choice([1, 3, 10, 10, 50, None])
            expected, cursor, step = answer(self.records, self.metric, **asked), None, limit or len(self.records) + 1
            for start in range(0, 3 * step, step):
                page = collection.search(**asked, limit=limit, after=cursor)
                found = [(hit.id, hit.distance_m, hit.score) for hit in page]
                assert found == expected[start : start + step], (asked, limit, start)
                assert all(hit.record | {"vector": None} == self.records[hit.id] | {"vector": None} for hit in page)
                assert (page.cursor is None) == (len(expected) <= start + step), (asked, limit, start)
                if (cursor := page.cursor) is None:
                    break
            assert collection.count(**asked) == len(expected), asked
