"""The rules by which today's listing may differ from the released one: it may only add."""

from .signatures import broken_calls

LOWER_LIMITS, UPPER_LIMITS = ("minimum", "minLength", "minItems"), ("maximum", "maxLength", "maxItems")


def narrowed_input(released, today):
    """For a flag, a command's argument, a route's parameter or a body field: what it took, it must still take."""
    if today.get("required") and not released.get("required"):
        yield "it is now required"
    elif "default" in released and today["default"] != released["default"]:
        yield "it has a new default"
    if released.get("switch") != today.get("switch"):
        yield "it has changed between a switch and a flag with a value"
    for fact in "repeats", "short for", "variable":
        if fact in released and today.get(fact) != released[fact]:
            yield f"it has lost its {fact!r}"
    if "choices" in today and not ("choices" in released and set(released["choices"]) <= set(today["choices"])):
        yield "it has fewer choices"
    if today.get("pattern") not in (None, released.get("pattern")):
        yield "it has a new pattern"
    for limit in today.keys() & {*LOWER_LIMITS, *UPPER_LIMITS}:
        looser = min if limit in LOWER_LIMITS else max
        if limit not in released or looser(released[limit], today[limit]) != today[limit]:
            yield f"its {limit} is stricter"


def is_signature(entry):
    return isinstance(entry, str) and entry.startswith("(")


def changes(released, today):
    if is_signature(released) and is_signature(today):
        return list(broken_calls(released, today))
    if isinstance(released, dict) and isinstance(today, dict):
        return list(narrowed_input(released, today))
    return [] if released == today else ["it has changed"]


def argument_places(entries):
    return {entry["name"]: place for place, entry in entries.items() if isinstance(entry, dict) and "name" in entry}


def breaks_in_subject(released, today):
    places = argument_places(today)
    for argument, place in argument_places(released).items():
        if places.get(argument, place) != place:
            yield f"{place}: it has moved"
    for name, entry in released.items():
        if name not in today:
            yield f"{name} is gone"
        else:
            yield from (f"{name}: {change}; was {entry}, is {today[name]}" for change in changes(entry, today[name]))
    for name in today.keys() - released.keys():
        # A new optional object may have required fields, since no released program sends it.
        holder = name.rpartition(".")[0]
        if isinstance(today[name], dict) and today[name].get("required") and (not holder or holder in released):
            yield f"{name} is new and required"


def breaks(released, today):
    """One line for each way in which a program that was written against `released` could fail."""
    found = [f"{subject} is gone" for subject in released if subject not in today]
    for subject in released.keys() & today.keys():
        found += [f"{subject}: {each}" for each in breaks_in_subject(released[subject], today[subject])]
    return sorted(found)
