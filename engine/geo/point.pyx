"""The public Point, and geohash cells for Python code. Point is compiled because every hit makes one."""

cimport cython

from keyrange.geo.sphere cimport code_of, distance
from keyrange.keyfile.bytes cimport u64

from keyrange.errors import InvalidInputError
from keyrange.geo.china import bd09_to_gcj02, gcj02_to_wgs84
from keyrange.pydanticforms import object_schema, serializer_of

ALPHABET = "0123456789bcdefghjkmnpqrstuvwxyz"


cpdef double coordinate(object value, str name, double limit) except? -1000:
    if type(value) is float and -limit <= <double>value <= limit:
        return value
    if type(value) is not float and (isinstance(value, bool) or not hasattr(value, "__float__")):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if value != value or not -limit <= value <= limit:
        raise InvalidInputError(f"{name} must be from -{limit:.0f} to {limit:.0f} degrees, not {value}")
    return value


cdef double longitude(object lon, object lng) except? -1000:
    if lng is None:
        return coordinate(lon, "lon", 180)
    if lon is not None:
        raise TypeError("give either lon or lng, not both")
    return coordinate(lng, "lng", 180)


def _with_lon(fields):
    """For pydantic, which knows the longitude by one name only."""
    if isinstance(fields, dict) and "lng" in fields and "lon" not in fields:
        return {"lon" if name == "lng" else name: value for name, value in fields.items()}
    return fields


cdef Point new_point(double lat, double lon):
    cdef Point point = Point.__new__(Point)
    point.lat, point.lon = lat, lon
    return point


def restore_point(lat, lon):
    return Point(lat=lat, lon=lon)


def cell_name(u64 cell, int precision):
    """The geohash string whose characters are these 5 * `precision` bits."""
    return "".join([ALPHABET[cell >> 5 * place & 31] for place in range(precision - 1, -1, -1)])


@cython.final
@cython.freelist(32)
cdef class Point:
    """A place, in degrees of WGS 84. The longitude is given as either `lon` or `lng`."""

    def __init__(self, *, lat, lon=None, lng=None):
        self.lat, self.lon = coordinate(lat, "lat", 90), longitude(lon, lng)

    @staticmethod
    def from_gcj02(*, lat, lon=None, lng=None):
        """From the coordinates of Amap, Tencent and other maps of China."""
        lat, lon = gcj02_to_wgs84(coordinate(lat, "lat", 90), longitude(lon, lng))
        return Point(lat=lat, lon=lon)

    @staticmethod
    def from_bd09(*, lat, lon=None, lng=None):
        """From the coordinates of Baidu's maps."""
        lat, lon = bd09_to_gcj02(coordinate(lat, "lat", 90), longitude(lon, lng))
        return Point.from_gcj02(lat=lat, lon=lon)

    def geohash(self, int precision=12):
        if not 1 <= precision <= 12:
            raise InvalidInputError(f"a geohash has 1 to 12 characters, not {precision}")
        return cell_name(code_of(self.lat, self.lon) >> (64 - 5 * precision), precision)

    def distance_m(self, Point other not None):
        """Metres to `other` along a great circle."""
        return distance(self.lat, self.lon, other.lat, other.lon)

    @property
    def __geo_interface__(self):
        return {"type": "Point", "coordinates": [self.lon, self.lat]}

    @property
    def __dict__(self):
        """The fields by name. FastAPI writes an object that it does not know as its `vars`."""
        return {"lat": self.lat, "lon": self.lon}

    @classmethod
    def __get_pydantic_core_schema__(cls, _source, handler):
        return object_schema(cls, handler, {"lat": float, "lon": float}, prepare=_with_lon)

    @property
    def __pydantic_serializer__(self):
        return serializer_of(Point)

    def __eq__(self, other):
        if type(other) is not Point:
            return NotImplemented
        return self.lat == (<Point>other).lat and self.lon == (<Point>other).lon

    def __hash__(self):
        return hash((self.lat, self.lon))

    def __reduce__(self):
        return restore_point, (self.lat, self.lon)

    def __repr__(self):
        return f"Point(lat={self.lat!r}, lon={self.lon!r})"
