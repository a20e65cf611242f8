"""FastAPI with one route that does nothing, and no middleware: the most that any route of the service could reach."""

from fastapi import FastAPI, Response

app = FastAPI()


@app.get("/")
async def nothing() -> Response:
    return Response(b'{"status":"ok"}', media_type="application/json")
