"""Names of towns that usually mean something else in a search.

The lists are model-written. They include common words that name a town in only a few gazetteers, or as an alternate
name. A well-known town whose other meaning is rarely searched for, such as Phoenix or Cork, is left out.
"""

from keyrange.search.places.querywords import phrases


def _words(listed: str) -> frozenset[str]:
    return phrases(listed.replace(" ", ","))


# Articles, pronouns and the like.
SMALL_WORDS = _words("""
    a al all an and any are as at au aux avec be by can ce con da das de dei del dem den der des di die do du ein
    eine el em en es et for from für go he her here hi his how i if il im in is it la las le les lo los many me mi
    mir mit moi more most much my na near never no none not now of off ok on one or ou our out over par para per por
    pour que se she so some sur than that the them there this to too two um un una und une uno up us van very von
    was we were what when where who why with y you your zu zum zur
""")

# What follows a preposition without being a town: "near airport", "at home", "in stock", "in red".
SURROUNDINGS = _words("""
    black blue brown gold gray green grey pink purple red silver white yellow
    abbey advance aerodrome aeropuerto airport arena bahnhof bank bar bay beach bed box bridge bulk campus canal car
    casa casino castle cathedral center central centre centro church city club coast college corner country court
    dawn downtown estación flughafen garden gare general hafen harbor harbour hauptbahnhof highway home hospital
    hotel house iglesia island kirche lake library linea maison mall mar mare marina market markt mer mercado
    midnight motel museum night noon oferta office opera park parque person piazza plage playa plaza pool port praia
    public puerto resort river sale school sea seaside see shop square stadium stadt station stazione stock store
    strand street summer sunrise sunset temple terminal time tower town university valley village ville wald winter
    work zentrum zoo аэропорт вокзал дом парк центр
    中心 市中心 公园 学校 大学 医院 机场 车站 超市 市场 银行 酒店 饭店 咖啡 花园 广场 地铁 海边 温泉 安全 健康
    幸福 便宜 好吃 最好 大 小 新 家 山 海 川 森 駅 空港 公園 学校 病院 人気 春 夏 秋 冬 桜 공원 학교 병원 공항 시장 은행
""") | phrases("city center, city centre, old town, town center, town centre, the park, the beach, la playa, la plage")

# Goods, trades, qualities and brands.
THINGS = _words("""
    accord acre agency agua air aldi ale alley alliance alpha alto amazon amber amor angel angels ant antelope
    antique apex apotheke apple apples arc arcade arch archer area aroma arsenal art arzt ash asian ask atm audi
    auditorium auto avis axe baby bad badger bag bagel bail bain bains baker bakery ball bamboo banana banco band
    banh banks banner barato barber bargain barista bark barking barley barn bars base basic basil basin bass bat
    bath battle bbq beacon bean bear beau beauty beaver bee beef beer bell bella belle bello bells belt bend berry
    best bet beta betting bier big bike bill bin birch bird bishop bison bistro bites bière black blades blanc blast
    blend bliss blond bloom blossom blue boat boba bodega body bois bolt bom bon bond bone bonito bonne book books
    boom boot booth boots border bottom boucherie boulangerie bow bowling brain brake branch brand brass bread
    brewer brewers brick bride bright brilliant brook brot brown brush bubble bud budget buena bueno buffalo bull
    bullet bun bungalow burg burger burns burrito bury bus bush busy butcher butler butter butterfly buy bäcker cab
    cactus cafe caffè cage cake calcium camp camping campo camps candy cane canoe canon cantina canyon cappuccino
    carbon care cargo carne carp carpenter carpet carry cars cases cash cast cat cave cedar celebration cell cement
    century cerveza chai chair champagne champion chance change charge chase chat cheap cheddar cheese cherry chez
    chicken chili chilly china chinese chocolate choir chop cinema circle citrus class clay clean clever clinic
    cloud clover coal coats cocina coco cocoa cod coffee coin cola cold comet comfort comida commerce competition
    concrete cone cook cooks cool cooling cooper copper corn corona corporation costa cottage council course crane
    cream creek crest cricket crown crystal cube culture curry cut cuts cycle daisy dance date day deal deep deer
    deli delta dent dental deposit desk dial diamond dim diner dining dinner dip discount discovery diy dock doctor
    dodge dog dogs dollar dolphin dome domino doner donut door dot dragon drain drains drama dress dresser drink
    drive driver drone drug drum dry dual duck dvd eagle ear early earth east easy eat eau echo economy eel egg eis
    electric elk elm emerald empire energy engineer enterprise equality espresso ev evergreen excel exchange
    exhibition export express eye fair faith falafel falcon fall family fan fare farm farmacia farmers farms fashion
    fast fat federal feliz fiat fig fine fire fireworks first fish fisher fitness flea fleet fleur fleurs flint flor
    flora flores flower flowers food force ford forest forge fork forno fortune fossil foster fountain four fox free
    freedom french fresh friend friendly friendship fromage front frost fruit fry fuente fun furnace gala game
    gaming gap garage gas gate gates gateway gay gelateria gelato gem german gift gin give glass globe glove gold
    golden golf good gorge gps grab grace grain grand grande granite grant grape grass gray great greek green greens
    grill groom grove guide guitar gun guns gut gym hair halal hall halls ham hamburger hamburguesa hammer handy
    happy hard harmony harvest hat haus haven hay hazard healing health helado heritage hero hertz hickory high hill
    hills hilton hire hit hole holiday holly honda honey hood hook hooks hop hope horn horse hose hot hour hub human
    hunt hunter hunting hurricane hut ice ikea imperial independence indian industry ink inn iron italian ivy jack
    jade jam japanese jar jardin job joy jubilee judo juice junction jungle junior justice kaffee karaoke karate
    kebab key keys kia kids king kings kino kit kitchen kite korean kosher kuchen lab label laden lait lakes lamb
    landing landmark lane large laser late latte laundry lavender law lawn lead leader leather leche led leg legacy
    lego lemon lens level liberal liberty libre lidl life lift light lime line linen lion list little live lizard
    loan loans local lock lodge log long lookout loop lot lotus love low luck lucky luna lunch luz magazine magic
    magnet mail main major make male man manage mango manor mansion maple marble march marché marine mark marks mart
    masala mason massage matcha max may mazda meadow meat mechanic media medical mega men mercedes mercury mesa
    metal meter metro mexican mile milk mill miller mills mind mine mineral mini mining mint mission mobile mocha
    mode model modern mold money monster monument moon mosquito moss motor mountain movie mri mud music mustard nail
    nails name natural needle needles nest net neu new news next nice nike nine nissan noble nokia noodle noodles
    normal north nose nueva nuevo nursery nut oak oasis ocean oil old olive onion open opportunity oracle oral
    orange orchard organic oro outlet outlook oyster pace pack padaria page pain paint painter palace palm pan
    panadería panda pane panorama papa paper paradise parking parks part party pasta paste pavilion paw pay paz pc
    pea peace peach pearl pen pencil penguin pepper pescado pesce pest pet petit pets pharmacie pharmacy pho phone
    photo piano pie pier pigeon pilates pill pilot pin pine pink pioneer pipes pirate pizza place plain plan plans
    plant plantation plate play plot plum plus point poisson poke pole police pollo polo pond pony pop popular
    porter post postal pot pound power premier price prince print pro progress prospect pub puerta puma punch
    purchase pure purse quality queen queso quick race rad radio rail rain rainbow ramen ranch rapid rate raven
    reading real record recovery red reform rent repair research reserve rest restaurant retreat rib rice rich rico
    ride rider ridge riding rifle ring road rock roll rolls room root ropa rosa rose rosemary roses rouge row royal
    rue rum run rush rust rustic rye sail sake salad sales salmon salon salsa salt salud sand sandwich sapphire
    satin sauce sauna save scenic scissors secret security sedan sell service set seven shade shape share sharp
    shell sherry shoe shoes shore shot side silk silver singer sisters ski sky sleep slide small smart smile snow
    soap soda sol solar solo song sonic sonne soul soup south spa spar speed spice split sport sports spray spring
    springs stables stamp stamps star start steak steel steps sterling stone storage story straw strawberry strong
    studio style subway success sugar sum summit sun sunny sunshine super superior supply supreme surf surprise
    sushi suzuki swan sweet sweets switch swords tab tabac table taco tacos talent tall taller tan tango tank tap
    tapas tape target tattoo tavern tax taxi tea ten tennis tent tequila terrace tesla thai theater theatre thermal
    thé tie tienda tiger tikka tile tin tire tires toast tofu toll tool tools top tour toy toyota toys trade trail
    train trainer transit travel tray tree trial triangle trim trip truck tub tuba tube tuna tune turkey turkish tv
    twist udon union unity urban usb used valet vanilla vans vape vase vegan verde vert vest vet veteran victory
    vida video view villa villas vin vine vineyard vino vintage viola violet virgin visa vision vista vogue volcano
    volvo vote walk walker wall walls walnut ward ware wash wasser watch water waterproof wave way wc weaver wedding
    weed week wein welcome well wells west wheel wheeling whisky white wifi wild willow window wine wines wing wings
    winner wise wok wolf wood woods wool world worms worth wurst yamaha yard yarn yellow yoga young zara zebra zen
    zero zone аптека банк бар кафе магазин мир новый рынок хлеб чай سوق قهوة مطعم مقهى
""") | phrases("""
    country club, white house, white horse, sweet home, live oak, red oak, white oak, royal oak, red wing, good hope
    fish market, hot springs, la carte, la casa, big sky, bella vista
""")

EVERYDAY = SMALL_WORDS | SURROUNDINGS | THINGS
