"""Stop words: articles, and the commonest prepositions, conjunctions, pronouns and auxiliary verbs.

The lists are short on purpose. Those that libraries offer have words such as "best", "buy" and "home", which a search
for a shop cannot do without. No index depends on them.
"""

STOP_WORDS = {
    "ar": "في من إلى على عن مع و أو ثم أن إن هذا هذه ذلك تلك الذي التي هو هي هم ما لا قد كان كانت",
    "ca": "a al als amb d de del dels el els en es és i l la les o per que un una uns unes",
    "cs": "a ale do i je jsou k ke na nebo o od po pro s se to u v ve z za ze že",
    "da": "af at de den der det eller en er et for fra har i med og om på som til var ved",
    "de": """aber als am an auch auf aus bei beim bis das dass dem den der des die durch ein eine einem einen einer
        eines er es für hat haben ich im in ins ist mit nach oder sich sie sind über um und vom von war was welche
        welcher welches wer werden wie wir wird wo zu zum zur""",
    "el": "από για είναι ένα ένας η και με μια να ο οι που σε στα στη στην στο στον τα τη την της το τον του των",
    "en": """a about am an and any are as at be been being but by can could did do does for from had has have how i if
        in into is it its me my of on or our s should so such than that the their them then there these they this
        those to was we were what when where which who whom whose why will with would you your""",
    "es": """a al como con cual de del donde e el en es esta este la las lo los o para pero por que se son su sus un una
        unas unos y""",
    "fi": "ei että ja jos kanssa kuin kun mutta ne oli on ovat se sekä tai tämä",
    "fr": """à au aux avec c ce ces cette comment d dans de des du elle en est et il ils j je l la le les n ne ou par
        pour qu que quel quelle qui s sa se ses sont sur un une""",
    "hi": "एक और का कि की के को तो था थी थे ने पर भी में यह या वह से है हैं",
    "hu": "a az azt de egy és ez hogy is meg mint vagy van volt",
    "id": "adalah akan atau dalam dan dari dengan di ini itu ke oleh pada untuk yang",
    "it": """a ad agli ai al all alla alle allo che come con d da dal dalla degli dei del dell della delle dello di e ed
        gli i il in l la le lo nel nell nella o per si sono su sul sulla un una uno""",
    "nl": "aan als bij dat de die dit een en er het hoe in is met naar of om op te uit van voor was wat zijn",
    "no": "av at de den det eller en er et for fra har i med og om på som til var ved å",
    "pl": "a ale czy dla do i jak jest lub na o od oraz po przez przy się są to u w we z za ze",
    "pt": "a ao aos as com como da das de do dos e em na nas no nos o os ou para pela pelo por que se um uma",
    "ro": "a al ale ca care cu de din este în la o pe pentru sau se sunt și un",
    "ru": "а без бы был была были в во для до же за и из или к как ко ли на но о об от по при с со то у что это",
    "sv": "att av de den det eller en ett från för har i med och om på som till vid är",
    "tr": "ama bir bu da de gibi için ile ki mi mu şu ve veya ya",
}
