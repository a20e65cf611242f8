// Geometry for a map that repeats every 360° of longitude.

/** Takes a point or any GeoJSON geometry apart, into Points, LineStrings and Polygons with their `west` and `east`. */
export function partsOf(value) {
  if (!value) return [];
  if (!value.type) return partsOf({ type: "Point", coordinates: [value.lon, value.lat] });
  if (value.type === "GeometryCollection") return value.geometries.flatMap(partsOf);
  if (value.type.startsWith("Multi")) {
    return value.coordinates.flatMap((coordinates) => partsOf({ type: value.type.slice("Multi".length), coordinates }));
  }
  const { type, coordinates } = value;
  const positions = type === "Point" ? [coordinates] : type === "Polygon" ? coordinates.flat() : coordinates;
  if (!positions[0]?.length) return [];
  const part = { type, coordinates, west: Infinity, east: -Infinity };
  for (const [lon] of positions) {
    part.west = Math.min(part.west, lon);
    part.east = Math.max(part.east, lon);
  }
  return [part];
}

/**
 * Gives a function that tells how many degrees to add to a part's longitudes, so that all parts lie as close together
 * as they can. It cuts the world open at the widest gap between them, which need not be at ±180°.
 */
export function shiftsFor(parts) {
  const sorted = parts.toSorted((a, b) => a.west - b.west);
  let reach = parts.reduce((most, { east }) => Math.max(most, east), -Infinity) - 360, widest = 0, cut = -Infinity;
  for (const { west, east } of sorted) {
    if (west - reach > widest) [widest, cut] = [west - reach, west];
    reach = Math.max(reach, east);
  }
  return (part) => (part.west < cut ? 360 : 0);
}

/** A map's bounds as a box that the service takes, however far the map has been dragged. */
export function boxOf(bounds) {
  const latitude = (degrees) => Math.max(-90, Math.min(90, degrees));
  const width = bounds.getEast() - bounds.getWest(), west = width >= 360 ? -180 : bounds.getSouthWest().wrap().lng;
  const east = west + Math.min(width, 360);
  return { south: latitude(bounds.getSouth()), north: latitude(bounds.getNorth()), west, east };
}
