"""Which coordinate systems can be taken for WGS 84. Nothing is ever converted, so any other is refused."""

import re
from typing import Any

from keyrange.errors import InvalidInputError

# The systems of the EPSG dataset (version 11.022) that count degrees from Greenwich on an ellipsoid of WGS 84's size,
# and in the middle of whose area PROJ moves a position by at most 2 m on its way to WGS 84. China's 4480 and 4490 are
# here too: the dataset has no transformation for them, but they are realisations of the same global frame. So are
# six common systems that add a height to one of these.
AGREEING_CODES = frozenset(
    """
    3823 3824 3888 3889 4017 4023 4040 4046 4074 4075 4080 4081 4130 4133 4148 4151 4152 4163 4166 4167 4170 4171 4173
    4176 4180 4189 4190 4258 4269 4283 4326 4463 4466 4469 4470 4480 4482 4483 4490 4557 4558 4612 4617 4619 4624 4627
    4659 4661 4667 4669 4670 4674 4686 4687 4693 4694 4702 4737 4742 4747 4749 4755 4757 4758 4759 4761 4762 4763 4764
    4765 4883 4885 4887 4889 4893 4895 4898 4907 4909 4921 4925 4927 4929 4931 4933 4935 4937 4939 4941 4943 4945 4947
    4949 4951 4953 4955 4957 4959 4961 4963 4965 4967 4971 4975 4977 4979 4981 4983 4989 4997 4999 5012 5013 5245 5246
    5251 5252 5263 5264 5323 5324 5340 5342 5353 5354 5364 5365 5370 5371 5372 5373 5380 5381 5392 5393 5488 5489 5498
    5545 5546 5592 5593 5885 5886 6134 6135 6318 6319 6349 6364 6365 6667 6668 6697 6705 6706 7034 7035 7036 7037 7038
    7039 7040 7041 7042 7072 7073 7084 7085 7086 7087 7133 7138 7139 7372 7373 7423 7657 7659 7661 7663 7665 7682 7683
    7685 7686 7797 7798 7816 7843 7844 7880 7881 7885 7886 7902 7904 7906 7907 7908 7909 7910 7911 7912 7915 7917 7919
    7921 7923 7925 7927 7929 7931 8085 8086 8251 8252 8254 8255 8399 8403 8426 8427 8430 8431 8684 8685 8698 8699 8817
    8818 8888 8899 8900 8901 8902 8906 8907 8990 8992 8994 8995 8996 8997 8998 8999 9000 9013 9014 9053 9054 9055 9056
    9057 9059 9060 9061 9062 9063 9064 9065 9066 9067 9068 9069 9139 9140 9293 9294 9308 9309 9332 9333 9469 9470 9518
    9701 9702 9707 9754 9755 9776 9777 9778 9779 9781 9782 9783 9784 9989 9990 10298 10299 10300 10307 10309 10310 10311
    10312 10327 10328 10413 10414 10474 10475 10570 10571 10605 10606 10670 10671 10672 10673 20045 20046
    """.split()  # noqa: SIM905
)
# Names without a code. CRS84 and CRS83 are WGS 84 and NAD83 with the longitude first.
AGREEING_NAME = re.compile(r"CRS:?8[34]|^WGS[ _]?(19)?84$|proj=longlat.*WGS84", re.IGNORECASE)
CODE = re.compile(r"(?<![\d.])(?!1984)\d{4,6}(?![\d.])")
LONGEST_NAME = 10_000


def _name_of(system: Any) -> str:
    """`system` is a name, PROJJSON, or a GeoJSON `crs` member in any of its forms."""
    if not isinstance(system, dict):
        return str(system or "")
    if isinstance(identifier := system.get("id"), dict):
        return f"{identifier.get('authority')}:{identifier.get('code')}"
    if isinstance(components := system.get("components"), list) and components:
        return _name_of(components[0])
    if system.get("type") == "GeographicCRS" and isinstance(datum := system.get("datum"), dict):
        return "WGS 84" if datum.get("name") == "World Geodetic System 1984" else f"the datum {datum.get('name')}"
    members = properties if isinstance(properties := system.get("properties"), dict) else system
    if code := members.get("code") or members.get("wkid"):
        return f"EPSG:{code}"
    return str(members.get("name") or members.get("urn") or members.get("href") or "")


def require_degrees(system: Any) -> None:
    """A file that names no system is taken at its numbers, which must then be in the range of degrees."""
    name = _name_of(system).strip()[:LONGEST_NAME]
    # The well-known text of a system ends with its own code. In a name, a second code is that of the heights.
    codes = CODE.findall(name)[:: -1 if "[" in name else 1]
    if name and not (codes[0] in AGREEING_CODES if codes else AGREEING_NAME.search(name)):
        raise InvalidInputError(f"the coordinates are in {name:.80}; convert them to WGS 84 degrees first")


def require_degrees_if_system(member: Any) -> None:
    """For a JSON member called "crs", which may also be something else, such as the code of a railway station."""
    if not isinstance(member, str) or any(map(str.isdigit, member)):
        require_degrees(member)
