"""The words that tie a place to the rest of a query, or that stand for the user's own position."""

import re

from keyrange.search.places.querywords import phrases

# The most words in any phrase here.
LONGEST = 5

PREPOSITIONS = phrases("""
    in, near, at, around, near to, nearby, close to, closest to, nearest to, next to, outside, outside of
    in the area of
    bei, nahe, nahe bei, in der nähe von, in der naehe von, rund um, im raum
    près de, proche de, autour de, à côté de, à proximité de, aux alentours de, dans, près du
    en, cerca de, cerca del, alrededor de, junto a, prop de
    em, perto de, perto do, perto da, próximo a, próximo de
    vicino a, vicino, nei pressi di, presso, intorno a, bij, nabij, vlakbij, in de buurt van
    nära, nær, i närheten av, i nærheden af, i nærheten av, koło, blisko, w pobliżu, poblíž, lângă, aproape de
    в, во, у, около, возле, рядом с, недалеко от, біля, поблизу, близо до, σε, στο, στη, στην, στον, κοντά σε
    في, فى, قرب, بالقرب من, قريب من, در, نزدیک, ליד, dekat, sekitar, berhampiran, tại, gần, karibu na, 在
""")
# Without their accents these would be other words, so they are compared as they are typed.
ACCENTED_PREPOSITIONS = frozenset(["à", "ở", "på"])
# These are also articles, or stand for "of" or "with", in some language.
DOUBTFUL_PREPOSITIONS = phrases("a, ad, au, di, i, na, no, sa, te, u, v, ve, w, we, на, in the, near the")
# These name no place, as in "jambon de Bayonne", but go with a name that is taken for another reason.
LINKS = phrases("of, de, du, do, da, del, von, van")
# These may stand between a preposition and the name.
FILLERS = phrases("downtown, central, the city of, the town of, the center of, the centre of, la ciudad de")
# After these, "in" or "a" usually belongs to the thing wanted: "walk in clinic", "rent a car".
COMPOUND_HEADS = {
    "in": phrases("""
        walk, drive, dine, eat, check, drop, plug, built, sit, stand, trade, log, sign, live, all, move, pop, tuck
        fly, ski, ride, roll, slide, cash, lock, clip, fill, take, dive, break, step, made
    """),
    "a": phrases("""
        rent, hire, buy, find, get, book, need, want, sell, lease, order, fix, repair, build, make, dial, see, visit
        for, with, and, or, is, in, at, near, to, of, on, me, like, have, use, as
    """),
}
# A name that one of these follows is complete, as in "hotels in Nice with a pool".
NEXT_CLAUSE = PREPOSITIONS | phrases("""
    with, without, for, that, open, today, tonight, tomorrow, now, this, under, and, or, please, mit, für, avec, pour
    con, para, com, per, met
""")

POSTPOSITIONS = phrases("में, के पास, के नज़दीक, के आसपास, yakınında, yakınlarında, civarında, lähellä, közelében, میں")
# Scripts without spaces, and languages with suffixes, join these to the name. Longer ones come first in each pattern.
JOINED_PREPOSITION = re.compile(
    r"位于|位於|靠近|在|ใกล้กับ|ใกล้|แถว|ใน|ที่|\b(?:pr[eè]s|proche|autour|[aà] c[oô]t[eé]|[aà] proximit[eé]) d['’]", re.I
)
JOINED_POSTPOSITION = re.compile(
    r"""
      (?:駅|站)?\s*(?:的|の)?(?:附近|周边|周邊|周围|周圍|旁边|旁邊|一带|一帶|市内|市內|周辺|付近|近辺|近く)
         (?:的|有什么|有什麼|にある|での|の|で)?
    | (?:駅前?)?\s*(?:的|にある|での|の|で)
    | 역?\s*(?:근처|주변|부근|인근)(?:에\s?있는|에서|의|에)?
    | (?:에\s?있는|에서|의|에)(?!\w)
    | ['’](?:n?[dt][ae](?:ki)?)(?!\w)
    """,
    re.VERBOSE,
)
# Suffixes such as "province" and "city". A Chinese or Japanese place is as often named without one as with it.
RANKS = "省市区區县縣镇鎮都府県"

# The endings that Slavic prepositions give to a name, each with those that it may have in a gazetteer.
INFLECTING = phrases("в, во, у, на, около, возле, недалеко от, біля, поблизу, w, we, v, ve, u")
ENDINGS = {
    "е": ("а", "", "ь"),
    "и": ("ь", "я", "а"),
    "ы": ("а",),
    "а": ("",),
    "і": ("", "а"),
    "єві": ("їв",),
    "ові": ("ів",),
    "ie": ("a", ""),
    "iu": ("",),
    "u": ("",),
    "ze": ("ha",),
    "ě": ("o", "a"),
}

NEAR_ME = phrases("""
    near me, near to me, nearby, nearby me, near by, near here, near us, near my location, near my current location
    around me, around here, close to me, close to here, close by, closeby, next to me, nearest to me, closest to me
    nearest me, in my area, in the area, in my neighborhood, in my neighbourhood, at my location, nearest, closest
    near you, near my home, near my house
    in der nähe, in meiner nähe, in der naehe, in meiner naehe, in der umgebung, in meiner umgebung, bei mir
    in der nähe von mir, bei mir in der nähe, hier in der nähe, um die ecke
    près de moi, près de chez moi, près d'ici, autour de moi, à proximité, proche de moi, à côté de moi
    à proximité de moi, dans le coin, le plus proche, la plus proche, aux alentours
    cerca de mí, cerca de aquí, cerca de mi ubicación, cerca de mi casa, cerca mío, cercano, cercana, cercanos
    cercanas, más cercano, más cercana, por aquí, a prop meu
    perto de mim, perto daqui, aqui perto, por perto, próximo a mim, próximo de mim, mais próximo, mais próxima
    vicino a me, qui vicino, nelle vicinanze, nei dintorni, intorno a me, più vicino, più vicina
    in de buurt, in mijn buurt, bij mij in de buurt, dichtbij, nära mig, i närheten, nær mig, nær meg, i nærheden
    i nærheten, lähellä minua, w pobliżu, w pobliżu mnie, blisko mnie, w okolicy, v okolí, poblíž, a közelben
    lângă mine, aproape de mine, în apropiere, yakınımda, yakınımdaki, yakında, en yakın, κοντά μου
    рядом, рядом со мной, поблизости, около меня, возле меня, недалеко от меня, поруч, поруч зі мною, поблизу
    بالقرب مني, قريب مني, قريبة مني, بجانبي, نزدیک من, לידי, קרוב אליי, मेरे पास, मेरे आस पास, मेरे आसपास, आसपास
    terdekat, dekat saya, di dekat saya, di sekitar saya, dekat sini, gần đây, gần tôi, ở gần đây
""")
# These mean "near me" only as the last word: a "cerca eléctrica" is a fence.
LAST_NEAR_ME = phrases("cerca, perto, vicino, próximo, proche, near")
JOINED_NEAR_ME = re.compile(
    r"""
      在?(?:我|这|這)?(?:附近|周围|周圍)(?:的|有什么|有什麼|有没有|有沒有)?
    | (?:离我|離我)最?近的? | 最近的 | 我?(?:周边|周邊|身边|身邊)的 | ^(?:周边|周邊)
    | (?:この|ここから|ここの|現在地の?)?
      (?:近く(?:にある|の|で)?|(?:近所|周辺|付近|近辺|最寄り)(?:にある|の|で|(?!\w)))
    | この辺り?(?:の|で)?
    | (?:(?<!\w)(?:내|이|여기)\s?)?(?:근처|주변)(?:에\s?있는|에서|의|에)? | (?<!\w)가까운(?!\w)
    | ใกล้ฉัน | ใกล้เคียง | แถวนี้
    """,
    re.VERBOSE,
)
