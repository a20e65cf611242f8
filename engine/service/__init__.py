"""An HTTP front on a store, for tenants that hold access keys. It needs the extra `service`.

It uses the public interface only. A request is let in by traffic/, and answered by routes/ or pages/.

server               The processes of `engine serve`.
app                  Puts the rest together.
cors, paths          Calls from web pages; and reading names out of a URL.
sessions             The handles that a key has opened.
endpoints            What a route under /v1/ is, and calling one.
bodies, answers      What requests hold, and what answers do.
replies              Answers as JSON, and each error's status.
openapi              The document that describes the routes.
monitoring, metrics  /health and /metrics, and the numbers of the second.
bounds               What one request, one tenant and one worker are allowed.
"""

from keyrange.extras import require

for _module in "fastapi", "fastapi_offline", "orjson", "prometheus_client", "xstatic":
    require(_module, "service")

from keyrange.service.app import create_app  # noqa: E402

__all__ = ["create_app"]
