"""An HTTP front on a store, for tenants that hold access keys. It needs the extra `service`.

It uses the public interface only. A request passes down this list:

app                                  Puts the rest together.
admission, sessions                  The key and the size of the body; and the handles that a key has opened.
bodies                               What requests hold.
searches, records, schemas, account  The routes.
replies                              Answers as JSON, and each error's status.
pages, metrics                       The page at /, and /metrics.
"""

from keyrange.extras import require

for _module in "fastapi", "orjson", "prometheus_client", "xstatic":
    require(_module, "service")

from keyrange.service.app import create_app  # noqa: E402

__all__ = ["create_app"]
