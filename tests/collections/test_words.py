"""What the second analyzer finds, and that the first one's collections keep theirs."""

import hashlib
import pickle
import unicodedata

import pytest
from chunks import make_chunks

from keyrange import Column
from keyrange.collections.front import backend_of
from keyrange.extras import MissingExtraError, require_release
from keyrange.search.text.analysis.second import LATER_BLOCKS, SECOND
from keyrange.search.text.analysis.stemming import stems_of
from keyrange.search.text.analysis.tokens import Analyzer

NAMED = [Column("name", "text", search=True), Column("address", "text", search=True)]
# The stored name, what is typed, and what is then highlighted.
FOUND = [
    ("Adidas™ Outlet", "adidas", ["Adidas"]),
    ("Adidas Outlet", "Adidas™", ["Adidas"]),
    ("FastLane℠", "fastlane", ["FastLane"]),
    ("Школа №12", "12", ["12"]),
    ("Mehl 5㎏", "5 kg", ["5㎏"]),
    ("Flat 80m²", "80m2", ["80m²"]),
    ("Cafe¹", "cafe", ["Cafe"]),
    ("Learn F# now", "f#", ["F#"]),
    ("Learn C++11", "c++", ["C++"]),
    ("Canal+ Shop", "canal", ["Canal"]),
    ("Canal Shop", "canal+", ["Canal"]),
    ("Wendys", "wendy’s", ["Wendys"]),
    ("Wendy's-Filiale", "wendys", ["Wendy's"]),
    ("E-Bike", "ebike", ["E-Bike"]),
    ("Ebike", "e-bike", ["Ebike"]),
    ("E Bike", "e-bike", ["E", "Bike"]),
    ("B.M.W. Berlin", "bmw", ["B.M.W"]),
    ("BMW", "b.m.w.", ["BMW"]),
    ("H&M", "hm", ["H&M"]),
    ("H & M Outlet", "hm", ["H & M"]),
    ("K. F. C.", "kfc", ["K. F. C"]),
    ("KFC", "k. f. c.", ["KFC"]),
    ("É. D. F. Lyon", "edf", ["É. D. F"]),
    ("S. Ö. B.", "soeb", ["S. Ö. B"]),
    ("А. С. Пушкин", "ас пушкин", ["А. С", "Пушкин"]),
    ("ЦУМ", "ц. у. м.", ["ЦУМ"]),
    ("Chanel Nº5", "no 5", ["Nº5"]),
    ("B-2-B-Shop", "b2b", ["B-2-B"]),
    ("Rua-Nº5", "no5", ["Nº5"]),
    ("Route U.S.1", "us", ["U.S"]),
    ("T.J.Maxx", "tj maxx", ["T.J", "Maxx"]),
    ("JC Penney", "J.C.Penney", ["JC", "Penney"]),
    ("Bar-K.F.C.", "kfc", ["K.F.C"]),
    ("1º de Mayo", "1 mayo", ["1", "Mayo"]),
    ("2ª Avenida", "2a", ["2ª"]),
    ("Apteka No5", "№5", ["No5"]),
    ("Free-Wi–Fi-Zone", "wifi", ["Wi–Fi"]),
    ("Wal-Mart.com", "walmart", ["Wal-Mart"]),
    ("Apteka №5", "no5", ["№5"]),
    ("Apteka 5", "№5", ["5"]),
    ("Calle Mayor Nº5", "5", ["5"]),
    ("کتاب\u200cفروشی", "کتاب فروشی", ["کتاب", "فروشی"]),
    ("کتابفروشی", "کتاب\u200cفروشی", ["کتابفروشی"]),
    ("髙島屋", "高島屋", ["髙島屋"]),
    ("Köln", "koeln", ["Köln"]),
    ("Ko\u0308ln", "koeln", ["Ko\u0308ln"]),
    ("Koeln", "Köln", ["Koeln"]),
    ("Köln", "koln", ["Köln"]),
    ("Århus", "aarhus", ["Århus"]),
    ("Tromsø", "tromsoe", ["Tromsø"]),
    ("Groß-Müller", "grossmueller", ["Groß-Müller"]),
    ("İstanbul", "istanbul", ["İstanbul"]),
    ("दुकान ४२", "42", ["४२"]),
    ("ร้าน ๗", "7", ["๗"]),
    ("شعبه ۱۲", "١٢", ["۱۲"]),
    ("ߊߟߎ ߇", "7", ["߇"]),
    ("مستشفى", "مستشفي", ["مستشفى"]),
    ("أَحْمَد", "احمد", ["أَحْمَد"]),
    ("کیک", "كيك", ["کیک"]),
    ("हिन्दी", "हिंदी", ["हिन्दी"]),
    ("गाँव", "गांव", ["गाँव"]),
    ("\u095bरा", "जरा", ["\u095bरा"]),
    ("ᲑᲐᲗᲣᲛᲘ", "ბათუმი", ["ᲑᲐᲗᲣᲛᲘ"]),
    ("𞤀𞤁𞤂", "𞤢𞤣𞤤", ["𞤀𞤁𞤂"]),
    ("ⵜⴰⵎⴰⵣⵉⵖⵜ", "ⵜⴰⵎⴰⵣⵉⵖⵜ", ["ⵜⴰⵎⴰⵣⵉⵖⵜ"]),
    ("すし屋", "スシ", ["すし"]),
    ("ﾊﾞｽ停", "ばす", ["ﾊﾞｽ"]),
    ("霞ヶ関", "霞ケ関", ["霞ヶ関"]),
    ("國立圖書館", "图书馆", ["圖書館"]),
    ("广东银行", "廣東", ["广东"]),
    ("肯德基（望京店）", "肯德基望京", ["肯德基（望京"]),
    ("롯데 마트 점", "롯데마트점", ["롯데 마트 점"]),
    (unicodedata.normalize("NFD", "서울역"), "서울", [unicodedata.normalize("NFD", "서울")]),
    ("ドン・キホーテ", "ドンキホーテ", ["ドン・キホーテ"]),
]
NOT_FOUND = [
    ("Size 2¼", "21"),
    ("Route 3.5", "35"),
    ("C# guide", "c++"),
    ("C guide", "c#"),
    ("Michael", "michal"),
    ("Zoë", "zoee"),
    ("北京师范大学", "北京大学"),
    ("上海海洋大学", "上海洋"),
    ("大 Latin 学", "大学"),
]


@pytest.fixture
def shops(store):
    return store.tenant("acme").create_collection("shops", NAMED)


@pytest.mark.parametrize(("stored", "typed", "marked"), FOUND)
def test_a_name_is_found_and_highlighted_as_people_type_it(shops, stored, typed, marked):
    shops.put_many({"wanted": {"name": stored}, "other": {"name": "something else"}})
    (hit,) = shops.search(typed, highlight=True)
    assert [stored[start:stop] for start, stop in hit.highlights["name"]] == marked


@pytest.mark.parametrize(("stored", "typed"), NOT_FOUND)
def test_another_name_is_not_found(shops, stored, typed):
    shops.put("1", {"name": stored})
    assert shops.count(stored) == 1 and shops.count(typed) == 0


@pytest.mark.parametrize("copies", [1, 300], ids=["loose", "chunked"])
def test_chinese_runs_across_columns_only_where_it_should(shops, copies):
    records = {
        "road": {"name": "北京东路店", "address": "南京路1号"},
        "west": {"name": "南京东路店", "address": "北京西路2号"},
        "cafe": {"name": "星巴克", "address": "海淀区中关村大街"},
        "whole": {"name": "星巴克中关村店", "address": "海淀区的大街"},
    }
    shops.put_many({f"{id} {copy}": record for id, record in records.items() for copy in range(copies)})
    make_chunks(shops)
    assert [shops.count(text) for text in ("北京路", "南京西路", "南京路", "星巴克中关村")] == [
        0,
        0,
        copies,
        2 * copies,
    ]
    assert shops.search("星巴克中关村")[0].id == "whole 0"


@pytest.mark.parametrize(
    ("stored", "keystrokes", "other"),
    [
        ("스타벅스 강남", "ㅅ 스 슽 스타 스탑 스타버 스타벅 스타벇 스타벅스 스타벅슥 스타벅스강ㄴ", "스튜디오"),
        ("과일", "ㄱ 고 과 광 과이 과일", "거울"),
        ("मुम्बई", "म मु मुम मुम् मुम्ब मुम्बई", "मुरादाबाद"),
    ],
)
def test_every_keystroke_finds_a_name_whose_letters_change_as_it_is_typed(shops, stored, keystrokes, other):
    shops.put_many({"wanted": {"name": stored}, "other": {"name": other}})
    for match in "all", "phrase":
        found = [[hit.id for hit in shops.search(typed, prefix=True, match=match)] for typed in keystrokes.split()]
        assert all("wanted" in ids for ids in found) and found[3:] == [["wanted"]] * len(found[3:])


def test_an_unfinished_korean_run_is_not_pieced_together_from_elsewhere(shops):
    shops.put_many({"apart": {"name": "강남구청", "address": "서남역"}, "whole": {"name": "강남역"}})
    assert [[hit.id for hit in shops.search(typed, prefix=True)] for typed in ("강남역", "강남여")] == [["whole"]] * 2


def test_a_number_sign_is_not_needed_but_ranks_first(shops):
    shops.put_many({"a": {"name": "Apteka 5"}, "b": {"name": "Apteka №5"}})
    assert [[hit.id for hit in shops.search(typed)] for typed in ("apteka №5", "apteka № 5")] == [["b", "a"]] * 2


def with_first_analyzer(tenant):
    shops = tenant.create_collection("shops", [Column("name", "text"), Column("address", "text")])
    searched = {"name": NAMED[0]}
    backend_of(shops).change_columns(lambda columns: columns | searched, is_cautious=True)
    return shops


def test_an_older_collection_keeps_its_analyzer_until_it_is_reindexed(store):
    shops = with_first_analyzer(store.tenant("acme"))
    shops.put("1", {"name": "Wi-Fi Cafés", "address": "Müllerstraße"})
    shops.alter_column("address", search=True, weight=2)
    shops.alter_column("name", language="en")
    assert [shops.count(text) for text in ("wifi", "muellerstrasse", "mullerstrasse", "cafe")] == [0, 0, 1, 1]
    hit = shops.search("mulerstrasse wi caf", prefix=True, typos=True, highlight=True)[0]
    assert hit.highlights == {"name": [(0, 2), (6, 11)], "address": [(0, 12)]}
    shops.reindex()
    assert [shops.count(text) for text in ("wifi", "muellerstrasse", "mullerstrasse", "cafe")] == [1, 1, 1, 1]


@pytest.mark.parametrize("version", [1, 2])
def test_latin_text_gives_the_same_words_alone_and_beside_another_script(version):
    tokens = Analyzer(version, [], 1, b"").tokens
    for code in range(0x310):
        text = f"a{chr(code)}B {chr(code)}"
        assert tokens(text.encode()) == tokens(f"{text} яя".encode())[:-1]


def test_every_character_folds_as_it_did_when_indexes_were_written():
    """It fails under a Python or an OpenCC that would make other terms. Those need a new analyzer, not a new digest."""
    codes = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]
    assert hashlib.sha256(SECOND.fold(" ".join(map(chr, codes))).encode()).hexdigest()[:16] == "74fb87048fb3b265"
    later = (chr(code) for first, last in LATER_BLOCKS for code in range(first, last + 1))
    assert [each for each in later if unicodedata.category(each) == "Cn"] == []


@pytest.mark.parametrize(
    ("language", "stored", "typed"),
    [
        ("en", "Running Shoes", "run shoe"),
        ("de", "Die Häuser", "haus"),
        ("de", "Bäckereien", "der baeckerei"),
        ("fr", "Les boulangeries fermées", "la boulangerie fermé"),
        ("es", "Estaciones", "estación"),
        ("es", "Panaderías", "panaderia"),
        ("es", "Panaderias", "panadería"),
        ("ru", "Красная площадь", "красный площади"),
        ("tr", "Kitapçılar", "kitapçı"),
        ("pl", "Łąkami", "łąka"),
        ("el", "Φαρμακεία", "φαρμακείο"),
        ("ar", "الصيدلية", "صيدلية"),
    ],
)
def test_a_language_finds_other_forms_of_a_word(store, language, stored, typed):
    for name, option, found in ("with", language, 1), ("without", None, 0):
        shops = store.tenant("acme").create_collection(name, [Column("name", "text", search=True, language=option)])
        shops.put("1", {"name": stored})
        assert shops.count(typed) == found


def test_every_language_stems_as_it_did_when_indexes_were_written():
    words = [b"generously", b"nationalities", b"kirjoissa", b"hablaremos", b"universitetene", "книгами".encode()]
    stems = [stems_of(language).terms_for(word)[0] for language in Column.LANGUAGES for word in words]
    assert hashlib.sha256(b" ".join(stems)).hexdigest()[:16] == "44a4a2b716300fa9"


def test_another_release_of_a_package_that_indexes_depend_on_is_refused():
    require_release("PyStemmer", "3.1.4", "3.1")
    with pytest.raises(MissingExtraError, match=r"PyStemmer 3\.1, and 3\.10\.0 is installed"):
        require_release("PyStemmer", "3.10.0", "3.1")


def test_a_column_from_an_older_pickle_has_the_usual_weight():
    column = Column("name", "text", search=True)
    del vars(column)["weight"], vars(column)["language"]
    assert pickle.loads(pickle.dumps(column)) == Column("name", "text", search=True)
