"""Undoing the shifted coordinates of Chinese maps, GCJ-02 and BD-09.

Only the formulas that apply the shifts are known, so they are inverted by iteration.
"""

from collections.abc import Callable
from math import atan2, cos, hypot, pi, radians, sin, sqrt

LatLon = tuple[float, float]

# The Krasovsky ellipsoid.
AXIS, ECCENTRICITY_SQUARED = 6378245.0, 0.00669342162296594323
BAIDU_WAVE = pi * 3000 / 180


def _in_china(lat: float, lon: float) -> bool:
    return 0.8293 <= lat <= 55.8271 and 72.004 <= lon <= 137.8347


def _waves(at: float, *terms: tuple[float, float]) -> float:
    return sum(height * sin(at * pi * frequency) for height, frequency in terms) * 2 / 3


def _to_gcj02(lat: float, lon: float) -> LatLon:
    x, y = lon - 105, lat - 35
    ripple = _waves(x, (20, 6), (20, 2))
    north = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * sqrt(abs(x))
    north += ripple + _waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    east = 300 + x + 2 * y + 0.1 * x * x + 0.1 * x * y + 0.1 * sqrt(abs(x))
    east += ripple + _waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    flattened = 1 - ECCENTRICITY_SQUARED * sin(radians(lat)) ** 2
    meridian_degree = radians(AXIS * (1 - ECCENTRICITY_SQUARED) / flattened / sqrt(flattened))
    parallel_degree = radians(AXIS * cos(radians(lat)) / sqrt(flattened))
    return lat + north / meridian_degree, lon + east / parallel_degree


def _to_bd09(lat: float, lon: float) -> LatLon:
    length = hypot(lon, lat) + 0.00002 * sin(lat * BAIDU_WAVE)
    angle = atan2(lat, lon) + 0.000003 * cos(lon * BAIDU_WAVE)
    return length * sin(angle) + 0.006, length * cos(angle) + 0.0065


def _undo(shift: Callable[[float, float], LatLon], lat: float, lon: float) -> LatLon:
    """The position that `shift` moves to (lat, lon). Outside China maps shift nothing, so it is the same one."""
    guess = lat, lon
    for _ in range(6 if _in_china(lat, lon) else 0):
        shifted = shift(*guess)
        guess = guess[0] + lat - shifted[0], guess[1] + lon - shifted[1]
    return guess


def gcj02_to_wgs84(lat: float, lon: float) -> LatLon:
    return _undo(_to_gcj02, lat, lon)


def bd09_to_gcj02(lat: float, lon: float) -> LatLon:
    return _undo(_to_bd09, lat, lon)
