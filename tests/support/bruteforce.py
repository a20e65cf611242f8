"""What a search must answer, worked out from every record and with none of the engine's code."""

import operator
from functools import cmp_to_key
from math import asin, cos, log, pi, sin, sqrt

import shapely
from shapely.geometry import shape

from keyrange import Box

COMPARISONS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def metres(one, other):
    up, across = sin((other.lat - one.lat) * (pi / 180) / 2), sin((other.lon - one.lon) * (pi / 180) / 2)
    haversine = up * up + cos(one.lat * (pi / 180)) * cos(other.lat * (pi / 180)) * across * across
    return 2 * 6371008.8 * asin(min(1, sqrt(haversine)))


def terms(text, *, query=False):
    """For lower-case words, each of them ASCII or Chinese."""
    found = []
    for word in text.split():
        pairs = [word[at : at + 2] for at in range(len(word) - 1)]
        found += [word] if word.isascii() else (pairs or [word]) if query else [*word, *pairs]
    return found


def holds(value, operation, operand):
    if isinstance(value, list) and operand is not None:
        tests = {
            "eq": lambda: operand in value,
            "ne": lambda: operand not in value,
            "any": lambda: bool(set(operand) & set(value)),
            "all": lambda: set(operand) <= set(value),
            "prefix": lambda: any(tag.startswith(operand) for tag in value),
        }
        return tests[operation]()
    if operation in ("eq", "ne"):
        return (value == operand) == (operation == "eq")
    if value is None:
        return False
    if operation == "in":
        return value in operand
    return value.startswith(operand) if operation == "prefix" else COMPARISONS[operation](value, operand)


def passes(record, where):
    for column, condition in where.items():
        if column == "$or":
            if not any(passes(record, branch) for branch in condition):
                return False
        elif column == "$not":
            if passes(record, condition):
                return False
        else:
            operations = condition if isinstance(condition, dict) else {"eq": condition}
            if not all(holds(record[column], *each) for each in operations.items()):
                return False
    return True


def inside(point, area):
    if not isinstance(area, Box):
        return shape(area).intersects(shapely.Point(point.lon, point.lat))
    sides = area.west <= point.lon, point.lon <= area.east
    return area.south <= point.lat <= area.north and (all(sides) if area.west <= area.east else any(sides))


def text_scores(records, text, match):
    texts = {id: terms(" ".join([each["name"] or "", *(each["tags"] or [])])) for id, each in records.items()}
    texts = {id: words for id, words in texts.items() if words}
    wanted, scores = sorted(set(terms(text, query=True))), {}
    average = max(1, sum(map(len, texts.values()))) / max(1, len(texts))
    counts = {term: sum(term in words for words in texts.values()) for term in wanted}
    for id, words in texts.items():
        present = [term for term in wanted if term in words]
        if present and (match == "any" or present == wanted):
            damping, scores[id] = 1.2 * (1 - 0.75 + 0.75 * len(words) / average), 0.0
            for term in present:
                rarity = log(1 + (len(texts) - counts[term] + 0.5) / (counts[term] + 0.5))
                scores[id] += rarity * (1.2 + 1) / (1 + damping / words.count(term))
    return scores


def similarity(metric, asked, stored):
    dot = sum(map(operator.mul, asked, stored))
    if metric == "cosine":
        norms = sqrt(sum(each * each for each in stored)) * sqrt(sum(each * each for each in asked))
        return dot / norms if norms else 0.0
    return dot if metric == "dot" else -sqrt(sum((one - other) ** 2 for one, other in zip(asked, stored, strict=True)))


def answer(records, metric, text=None, match="all", near=None, radius_m=None, within=None, vector=None, **rest):
    """Every (id, distance, score), in order. `scores` may stand in for `text_scores`."""
    scores = dict.fromkeys(records) if text is None else rest.get("scores", text_scores)(records, text, match)
    rows = []
    for id, score in scores.items():
        record, at = records[id], records[id].get("at")
        if not passes(record, rest.get("where", {})) or (vector and record["vector"] is None):
            continue
        if (near or within) and (at is None or (within and not inside(at, within))):
            continue
        distance = near and metres(near, at)
        if radius_m is None or distance <= radius_m:
            score = similarity(metric, vector, record["vector"]) if vector else score
            rows.append(record | {"$id": id, "$distance": distance, "$score": score})
    usual = ["-$score"] if vector or (text and not near) else ["$distance"] if near else []

    def compare(left, right):
        for key in [*rest.get("order_by", usual), "$id"]:
            one, other = left[key.lstrip("-")], right[key.lstrip("-")]
            if one != other:
                return 1 if one is None else -1 if other is None else 1 if (one > other) != (key[0] == "-") else -1
        return 0

    return [(row["$id"], row["$distance"], row["$score"]) for row in sorted(rows, key=cmp_to_key(compare))]
