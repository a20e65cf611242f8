"""Countries and states by name and code, since a gazetteer of towns has "TX" at best where a user types "Texas".

The bounds are model-written and rough. They only choose among towns of one name, after the gazetteer's own columns.
"""

from typing import NamedTuple

from keyrange.geo.point import Point
from keyrange.search.places.querywords import spelling

# Each entry is a code, then south, west, north and east, then names parted by slashes.
LISTED = """
    AL 30.1 -88.5 35.1 -84.8 Alabama; AK 51 -180 72 -129.9 Alaska; AZ 31.3 -114.9 37.1 -109 Arizona
    AR 33 -94.7 36.5 -89.6 Arkansas; CA 32.5 -124.5 42.1 -114.1 California; CO 36.9 -109.1 41.1 -102 Colorado
    CT 40.9 -73.8 42.1 -71.7 Connecticut; DE 38.4 -75.8 39.9 -75 Delaware; FL 24.4 -87.7 31.1 -80 Florida
    DC 38.8 -77.2 39 -76.9 District of Columbia; GA 30.3 -85.7 35.1 -80.8 Georgia; HI 18.9 -160.3 22.3 -154.8 Hawaii
    ID 41.9 -117.3 49 -111 Idaho; IL 36.9 -91.6 42.6 -87.4 Illinois; IN 37.7 -88.1 41.8 -84.7 Indiana
    IA 40.3 -96.7 43.6 -90.1 Iowa; KS 36.9 -102.1 40.1 -94.6 Kansas; KY 36.4 -89.6 39.2 -81.9 Kentucky
    LA 28.9 -94.1 33.1 -88.8 Louisiana; ME 43 -71.1 47.5 -66.9 Maine; MD 37.9 -79.5 39.8 -75 Maryland
    MA 41.2 -73.6 42.9 -69.9 Massachusetts; MI 41.6 -90.5 48.3 -82.4 Michigan; MN 43.4 -97.3 49.4 -89.4 Minnesota
    MS 30.1 -91.7 35 -88 Mississippi; MO 35.9 -95.8 40.7 -89 Missouri; MT 44.3 -116.1 49 -104 Montana
    NE 40 -104.1 43 -95.3 Nebraska; NV 35 -120.1 42 -114 Nevada; NH 42.6 -72.6 45.4 -70.6 New Hampshire
    NJ 38.9 -75.6 41.4 -73.8 New Jersey; NM 31.3 -109.1 37 -103 New Mexico; NY 40.4 -79.8 45.1 -71.8 New York
    NC 33.8 -84.4 36.6 -75.4 North Carolina; ND 45.9 -104.1 49 -96.5 North Dakota; OH 38.4 -84.9 42 -80.5 Ohio
    OK 33.6 -103 37 -94.4 Oklahoma; OR 41.9 -124.6 46.3 -116.4 Oregon; PA 39.7 -80.6 42.3 -74.6 Pennsylvania
    RI 41.1 -71.9 42.1 -71.1 Rhode Island; SC 32 -83.4 35.3 -78.5 South Carolina; TN 34.9 -90.4 36.7 -81.6 Tennessee
    SD 42.4 -104.1 46 -96.4 South Dakota; TX 25.8 -106.7 36.5 -93.5 Texas; UT 36.9 -114.1 42 -109 Utah
    VT 42.7 -73.5 45.1 -71.4 Vermont; VA 36.5 -83.7 39.5 -75.2 Virginia; WA 45.5 -124.8 49 -116.9 Washington
    WV 37.2 -82.7 40.7 -77.7 West Virginia; WI 42.4 -92.9 47.1 -86.8 Wisconsin; WY 41 -111.1 45 -104 Wyoming

    ON 41.6 -95.2 56.9 -74.3 Ontario; QC 45 -79.8 62.6 -57.1 Quebec; BC 48.3 -139.1 60 -114 British Columbia
    AB 49 -120 60 -110 Alberta; SK 49 -110 60 -101.3 Saskatchewan; MB 49 -102 60 -88.9 Manitoba
    NS 43.3 -66.4 47.1 -59.6 Nova Scotia; NB 44.5 -69.1 48.1 -63.7 New Brunswick
    NL 46.6 -67.9 60.4 -52.6 Newfoundland; TAS -43.7 143.8 -39.5 148.5 Tasmania
    NSW -37.6 141 -28.1 153.7 New South Wales; VIC -39.2 140.9 -34 150 Victoria; QLD -29.2 138 -10 153.6 Queensland
    WA -35.2 112.9 -13.7 129 Western Australia; SA -38.1 129 -26 141 South Australia
    ENG 49.9 -6.4 55.8 1.8 England; SCT 54.6 -7.7 60.9 -0.7 Scotland; WLS 51.3 -5.4 53.5 -2.6 Wales
    BY 47.2 8.9 50.6 13.9 Bavaria/Bayern; HE 49.3 7.7 51.7 10.3 Hesse/Hessen

    US 18.9 -180 72 -66.9 United States/United States of America/USA/Estados Unidos/États-Unis/美国
    GB 49.9 -8.2 60.9 1.8 United Kingdom/UK/Great Britain/Britain/英国; IE 51.4 -10.7 55.4 -6 Ireland
    CA 41.6 -141 83 -52.6 Canada; MX 14.5 -118.4 32.8 -86.7 Mexico; CR 8 -86 11.3 -82.5 Costa Rica
    CU 19.8 -85 23.3 -74.1 Cuba; GT 13.7 -92.3 17.9 -88.2 Guatemala; PA 7.2 -83.1 9.7 -77.1 Panama
    BR -33.8 -74 5.3 -34.7 Brazil/Brasil; AR -55.1 -73.6 -21.7 -53.6 Argentina; CL -56 -75.7 -17.5 -66.9 Chile
    CO -4.3 -79.1 12.5 -66.8 Colombia; PE -18.4 -81.4 0 -68.6 Peru; VE 0.6 -73.4 12.2 -59.8 Venezuela
    EC -5 -81.1 1.5 -75.2 Ecuador; BO -22.9 -69.7 -9.6 -57.4 Bolivia; UY -35 -58.5 -30 -53 Uruguay
    FR 41.3 -5.2 51.1 9.6 France/Frankreich/Francia/法国; DE 47.2 5.8 55.1 15.1 Germany/Deutschland/Allemagne/Alemania
    ES 27.6 -18.2 43.8 4.4 Spain/España/Spanien/Espagne; PT 32.6 -31.3 42.2 -6.1 Portugal
    IT 36.6 6.6 47.1 18.6 Italy/Italia/Italien/Italie; NL 50.7 3.3 53.6 7.3 Netherlands/Nederland/Holland
    BE 49.4 2.5 51.6 6.5 Belgium/Belgique/België; CH 45.8 5.9 47.9 10.5 Switzerland/Schweiz/Suisse
    AT 46.3 9.5 49.1 17.2 Austria/Österreich; PL 49 14.1 54.9 24.2 Poland/Polska; HU 45.7 16.1 48.6 22.9 Hungary
    CZ 48.5 12 51.1 18.9 Czechia/Czech Republic; DK 54.5 8 57.8 15.2 Denmark/Danmark; NO 57.9 4.6 71.2 31.2 Norway/Norge
    SE 55.3 11 69.1 24.2 Sweden/Sverige; FI 59.7 20.5 70.1 31.6 Finland/Suomi; GR 34.8 19.3 41.8 28.3 Greece
    RO 43.6 20.2 48.3 29.7 Romania; HR 42.3 13.4 46.6 19.5 Croatia/Hrvatska; UA 44.3 22.1 52.4 40.3 Ukraine/Україна
    RU 41.1 19.6 78 180 Russia/Россия; TR 35.8 25.6 42.2 44.9 Turkey/Türkiye; GE 41 40 43.6 46.8 Georgia
    EG 22 24.7 31.7 36.9 Egypt/مصر; MA 27.6 -13.2 36 -1 Morocco/Maroc; LY 19.5 9.3 33.2 25.2 Libya/ليبيا
    LB 33 35.1 34.7 36.7 Lebanon/لبنان; ZA -34.9 16.4 -22.1 32.9 South Africa; NG 4.2 2.6 13.9 14.7 Nigeria
    KE -4.7 33.9 5.1 41.9 Kenya; IN 6.7 68.1 35.6 97.4 India; PK 23.6 60.8 37.1 77.9 Pakistan
    CN 18.1 73.5 53.6 134.8 China/中国; JP 24 122.9 45.6 146 Japan/日本; KR 33.1 125 38.7 131 South Korea/Korea
    TH 5.6 97.3 20.5 105.7 Thailand; VN 8.4 102.1 23.4 109.5 Vietnam; PH 4.6 116.9 21.2 126.7 Philippines
    ID -11 95 6 141.1 Indonesia; AU -43.7 112.9 -10 153.7 Australia; NZ -47.3 166.4 -34.4 178.6 New Zealand
"""


class Territory(NamedTuple):
    spellings: frozenset[str]
    south: float
    west: float
    north: float
    east: float

    def holds(self, point: Point) -> bool:
        return self.south <= point.lat <= self.north and self.west <= point.lon <= self.east


def _by_spelling() -> dict[str, list[Territory]]:
    regions: dict[str, list[Territory]] = {}
    for entry in filter(str.strip, LISTED.replace(";", "\n").splitlines()):
        code, *edges, names = entry.split(maxsplit=5)
        region = Territory(frozenset(map(spelling, [code, *names.split("/")])), *map(float, edges))
        for each in region.spellings:
            regions.setdefault(each, []).append(region)
    return regions


# One spelling may stand for several, as "CA" and "Georgia" do.
REGIONS = _by_spelling()
