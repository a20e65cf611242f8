"""Reading names out of a URL, so that each name has one address and no address stands for two names.

A server hands over the path already decoded. By then `%2F` is a slash, and every byte that is not UTF-8 is the same
replacement character. So routes are matched against the path as it was sent, and each name is decoded afterwards.
"""

import re
from urllib.parse import parse_qsl, quote, unquote

from starlette.types import Scope

from keyrange.service.replies import invalid

# That of a letter or a digit, which would keep a route's own words from matching.
NEEDLESS_ESCAPE = re.compile(r"%(3[0-9]|[46][1-9a-f]|[57][0-9a])", re.IGNORECASE)
# One that starts no escape stands for itself. It must not become the start of one when those after it are decoded.
BARE_PERCENT = re.compile(r"%(?![0-9a-f]{2})", re.IGNORECASE)


def split_root(scope: Scope) -> tuple[str, str]:
    """The prefix that the app is served under, and the rest of the decoded path. Servers differ in what they give."""
    path, root = scope["path"], scope.get("root_path", "")
    for prefix in root, root.rstrip("/"):
        if path.startswith(f"{prefix}/"):
            return prefix, path[len(prefix) :]
    return "", path


def still_encoded(scope: Scope, root: str, rest: str) -> str:
    """`rest`, the decoded path after `root`, with the escapes that the client sent."""
    sent = (scope.get("raw_path") or b"").partition(b"?")[0].decode("latin-1")
    if sent and "%" not in sent and "%" not in rest:
        return rest
    # What was sent has all of the root, a part of it, or none.
    for skipped in range(root.count("/") + 1):
        encoded = "/" + sent.split("/", skipped + 1)[-1]
        # Starlette's TestClient decodes the path twice.
        if rest in (decoded := unquote(encoded), unquote(decoded)):
            return NEEDLESS_ESCAPE.sub(lambda found: unquote(found[0]), BARE_PERCENT.sub("%25", encoded))
    # A host's middleware has rewritten the path, and that is the one that counts.
    return quote(rest)


def decoded_name(field: str, encoded: str) -> str:
    try:
        return unquote(encoded, errors="strict")
    except UnicodeDecodeError:
        raise invalid(field, "a name in the path must be UTF-8") from None


def query_fields(query: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=100))
    except ValueError:
        raise invalid("query", "it must be UTF-8, and have at most 100 parameters") from None
