"""Everything that a release offered is still offered. write_listings.py says how a release's listings are made."""

from .comparison import breaks
from .listing import list_commands, list_connected, list_python, list_routes
from .listing_files import FOLDER, read_listing


def check(part, today):
    releases = sorted(FOLDER.iterdir())
    found = [f"{each.name}: {line}" for each in releases for line in breaks(read_listing(each / f"{part}.json"), today)]
    assert releases and not found, "\n".join(found)


def test_modules_classes_and_local_stores_offer_what_was_released(tmp_path):
    check("python", list_python(tmp_path))


def test_a_connected_store_offers_what_was_released(connected):
    check("connected", list_connected(connected))


def test_the_command_line_offers_what_was_released():
    check("commands", list_commands())


def test_the_service_offers_what_was_released(tmp_path):
    check("routes", list_routes(tmp_path))
