"""An HTTP front on a store, for tenants that hold access keys. It needs the extra `service`."""

from keyrange.extras import require

for _module in "fastapi", "orjson", "prometheus_client", "xstatic":
    require(_module, "service")

from keyrange.service.app import create_app  # noqa: E402

__all__ = ["create_app"]
