"""Lists the interface of the installed keyrange: {subject: {name: what it is}}, in one part for each way to use it."""

from importlib import import_module
from importlib.metadata import distribution
from itertools import chain

from fastapi.testclient import TestClient

import keyrange
from keyrange.service import create_app

from . import reached_objects
from .commands import describe_commands
from .python_names import describe_modules, describe_object
from .routes import describe_routes

# The OpenAPI document leaves these out.
PAGES = "/", "/assets/console.css", "/assets/console.js", "/assets/leaflet.css", "/assets/leaflet.js", "/openapi.json"


def list_python(folder):
    reached = chain(
        reached_objects.from_plain_store(folder),
        reached_objects.from_sharded_store(folder),
        reached_objects.from_constructors(folder),
    )
    return describe_modules() | {way: describe_object(value) for way, value in reached}


def list_connected(store):
    return {way: describe_object(value) for way, value in reached_objects.from_connected_store(store)}


def list_commands():
    package = distribution("keyrange")
    programs = package.entry_points.select(group="console_scripts")
    installed = {f"program {program.name}": "yes" for program in programs}
    installed |= {f"extra {extra}": "yes" for extra in package.metadata.get_all("Provides-Extra") if extra != "dev"}
    return {"pip install": installed} | describe_commands("engine", import_module(programs["engine"].module).app)


def list_routes(folder):
    with keyrange.open(folder / "served", sync=False) as store, TestClient(app := create_app(store)) as client:
        pages = {f"GET {path}": {f"answers {client.get(path).status_code}": "yes"} for path in PAGES}
        return describe_routes(app) | pages
