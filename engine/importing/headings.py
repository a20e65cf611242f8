"""What the name of a column says about it. The lists of words are model-written."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from keyrange.importing.options import match_name

# Pairs of names that become a point in place of the two columns. Any other pair keeps its columns beside the point.
USUAL_PAIRS = (
    (("latitude", "lat"), ("longitude", "lon", "lng", "long")),
    (("纬度",), ("经度",)),
    (("breitengrad",), ("längengrad",)),
    (("stop_lat",), ("stop_lon",)),
    (("decimalLatitude",), ("decimalLongitude",)),
)


def _folded(name: str) -> str:
    """Only its letters and digits, in lower case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


def _each_folded(words: str) -> list[str]:
    return [_folded(word) for word in words.split()]


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(_each_folded(words)))


LATITUDES = _each_folded(
    "lat latitude lattitude latitud latitudine breitengrad breedtegraad breddgrad breddegrad leveysaste enlem lintang "
    "vĩđộ vido szélesség широта шырата 纬度 緯度 北緯 北纬 위도 ละติจูด अक्षांश অক্ষাংশ"
)
LONGITUDES = _each_folded(
    "lon lng long longitude longtitude longitud longitudine längengrad laengengrad lengtegraad längdgrad lengdegrad "
    "længdegrad pituusaste boylam bujur kinhđộ kinhdo hosszúság долгота довгота даўгата 经度 經度 経度 東経 東經 东经 "
    "경도 ลองจิจูด देशांतर देशान्तर দ্রাঘিমাংশ"
)
# These are also the words for the width and the length of a thing, unless one of GEOGRAPHIC stands with them.
WIDTHS = _each_folded("breite breedte szerokość šířka širina ширина πλάτος عرض רוחב")
LENGTHS = _each_folded("länge laenge lengte długość dlugosc délka dĺžka dužina дължина μήκος طول אורך")
GEOGRAPHIC = _any_of("geo gps wgs 4326 zeměp zemljop геогр γεωγρ خط جغراف קו")
# X and Y are taken for degrees only with one of these.
SYSTEM_OF_AXES = _any_of("wgs gps 4326")
LONGEST_NAME = 100
# What may differ between the two names, beside those words: an axis, or a direction in which the numbers are positive.
AXES = re.compile(r"^(?:[xy]|nordliche|oe?stliche)|(?:ns|[ew]{2}|[xyne]|north|east|nord|ost|est)$")
# With one of these, the numbers are no degrees of WGS 84, or they are the extent or the error of a position.
OTHER_SYSTEMS = _any_of("gcj bd09 baidu amap gaode 百度 高德 火星 ed50 nad27 osgb tokyo 日本測地 utm lambert sk42")
OTHER_MEASURES = {"mm", "cm", "m", "km", "meter", "rad", "radians", "min", "max", "minutes", "sec", "seconds"}
OTHER_MEASURES |= {"metern", "err", "error", "accuracy", "delta", "diff", "span", "std", "sigma", "offset"}
OTHER_MEASURES |= {"bd", "dms", "dm", "ddm", "dlat", "dlon", "bounds", "viewport", "bbox", "envelope", "extent"}
POSITIONAL = _any_of(
    "geo coord koord locat localis localiz posi posizione pozi point punto punkt ponto gps wgs latl lonl lngl longl "
    "centroid center centre standort ubicaci lokaliz współrz souřad konum коорд "
    "坐标 坐標 座標 经纬 經緯 緯度 位置 좌표 위치"
)
LAT_FIRST = re.compile(r"lat(?:itude)?(?:and)?(?:lon|lng)")
LON_FIRST = re.compile(r"(?:lng|long?(?:itude)?)(?:and)?lat")
COUNTRY = _any_of("countr nation land lang locale iso tld pays país paese språk sprache")
GRID_WORDS = {"x", "y", "easting", "northing", "rechtswert", "hochwert", "xcoord", "ycoord", "lat", "lon", "lng"}
CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "plz", "section", "chapter", "paragraph", "version", "ver"}
CODE_WORDS |= {
    "release",
    "firmware",
    "sku",
    "ids",
    "codes",
    "no",
    "nr",
    "icd",
    "isbn",
    "phone",
    "tel",
    "telephone",
    "fax",
}
CODE_WORDS |= {"mobile", "kapitel", "abschnitt", "chapitre"}


class NamedPair(NamedTuple):
    """Two columns whose names say latitude and longitude. If it `is_ambiguous`, they may say width and length."""

    lat: str
    lon: str
    is_ambiguous: bool


def _words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)]


def usual_pair(names: Collection[str], left_out: Collection[str | None]) -> tuple[str, str] | None:
    for pair in USUAL_PAIRS:
        lat, lon = (next(filter(None, (match_name(each, names) for each in usual)), None) for usual in pair)
        if lat and lon and lat not in left_out and lon not in left_out:
            return lat, lon
    return None


def _rests(name: str, words: Iterable[str]) -> set[str]:
    """What is left of the name without the longest of the words, wherever that stands."""
    folded = _folded(name)
    if not (word := max((word for word in words if word in folded), key=len, default="")):
        return set()
    return {AXES.sub("", folded[: found.start()] + folded[found.end() :]) for found in re.finditer(word, folded)}


@lru_cache(maxsize=4096)
def _roles(name: str) -> dict[str, tuple[set[str], set[str]]]:
    """Its rests as a latitude and as a longitude, by the kind of word. Every object of a file asks for its keys'."""
    words: dict[str, tuple[Iterable[str], Iterable[str]]] = {
        "degrees": (LATITUDES, LONGITUDES),
        "sizes": (WIDTHS, LENGTHS),
    }
    if SYSTEM_OF_AXES.search(_folded(name)):
        words["axes"] = "y", "x"
    roles = {kind: (_rests(name, lats), _rests(name, lons)) for kind, (lats, lons) in words.items()}
    return {} if is_no_position(name) else {kind: rests for kind, rests in roles.items() if any(rests)}


def named_pairs(names: Iterable[str]) -> list[NamedPair]:
    """Those whose names differ only in the word for the coordinate, as lat_wgs84 and lon_wgs84 do; the surest first."""
    roles = [(name, *role) for name in names if len(name) <= LONGEST_NAME for role in _roles(name).items()]
    longitudes = {(kind, rest): name for name, kind, (_, rests) in reversed(roles) for rest in rests}
    pairs: dict[tuple[str, str], bool] = {}
    for name, kind, (rests, _) in roles:
        for rest in sorted(rests):
            if (lon := longitudes.get((kind, rest), name)) != name:
                pairs.setdefault((name, lon), kind == "sizes" and not GEOGRAPHIC.search(rest))
    return sorted((NamedPair(*pair, doubt) for pair, doubt in pairs.items()), key=lambda pair: pair.is_ambiguous)


def is_positional(name: str) -> bool:
    return POSITIONAL.search(_folded(name)) is not None or _folded(name) in ("loc", "pos", "xy", "ll", "lage")


def is_no_position(name: str) -> bool:
    return OTHER_SYSTEMS.search(_folded(name)) is not None or not OTHER_MEASURES.isdisjoint(_words_in(name))


def is_coordinate(name: str) -> bool:
    """Whether it may be one of two, in degrees or not."""
    folded = _folded(name)
    is_named = any(
        word in folded for word in (*LATITUDES, *LONGITUDES, *WIDTHS, *LENGTHS) if len(word) > 4 or not word.isascii()
    )
    return is_named or not GRID_WORDS.isdisjoint(_words_in(name))


def says_lat_first(name: str) -> bool | None:
    folded = _folded(name)
    return True if LAT_FIRST.search(folded) else False if LON_FIRST.search(folded) else None


def suggests_lat_first(name: str) -> bool | None:
    """For the names that only tend to go with one order. One portal's geo_point_2d has the latitude first in lists."""
    words = _words_in(name)
    if "yx" in words or "geopoint" in _folded(name):
        return True
    return False if "xy" in words or re.search("[経经經]度?[緯纬]", name) else None


def is_country(name: str) -> bool:
    return COUNTRY.search(_folded(name)) is not None


def is_code(name: str) -> bool:
    words = _words_in(name)
    last = words[-2:-1] if words[-1:] == ["number"] else words[-1:]
    # French, Spanish and Italian put the word first.
    return not CODE_WORDS.isdisjoint(last) or _folded("".join(words[:1])) in ("code", "cod", "codigo", "codice")
