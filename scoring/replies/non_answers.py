"""Recognise the replies that hold no answer: a refusal, the text of an error, or a language other than English.

Reports use the same words as refusals and errors ("unable to assess the apex", "positioning error", "500 ml"). So a
text that also says something about the patient is an answer, unless it has a form that only a program writes.
Each test looks the text's words up in sets first, which is many times quicker than searching it for patterns.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

_OPENING = 600
_LONGEST_CLAUSE = 400
_LONGEST_MESSAGE = 30
_ASCII_LETTERS = bytes(code | 32 if chr(code).isalpha() and code < 128 else 32 for code in range(256))
_ANY_LETTERS = _ASCII_LETTERS[:128] + bytes(range(128, 256))
_WORD = re.compile(r"[^\W\d_]+")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE | re.ASCII)


_ANATOMY = (
    r"lungs?|heart|cardiac|pulmonary|pleura\w*|mediastin\w+|hil(?:a|ar|um)|\w*diaphragms?|ap(?:ex|ices|ical)|lobes?"
    r"|ribs?"
    r"|costophrenic"
    r"|aort\w+|trachea|bones?|bony|osseous|vertebra\w*|dis[ck]s?|alignment|joints?"
    r"|[ctls]\d{1,2}"
)
_FINDING = (
    r"pneumo\w+|effusions?|\w+megaly|opaci\w+|consolidat\w+|infiltrat\w+|o?edema|atelecta\w+|nodul\w+|mass(?:es)?"
    r"|lesions?|fractur\w+|\w+(?:itis|oma|pathy|listhesis|ectomy|otomy)|(?!diagn|progn)\w+osis|emphysema|hernia\w*"
    r"|degenerat\w+|osteo\w+|spondyl\w+|narrow\w+|enlarge\w+|calcifi\w+|tubes?|catheters?|pacemaker|implants?|hardware"
    r"|scar(?:s|ring)?|thicken\w+|congest\w+|hyperinflat\w+|deformit\w+|curvature"
    r"|screws?|fluid|tumou?rs?|normal|unremarkable|no (?:\w+ ){0,2}(?:abnormalit\w+|findings?|disease|process)"
    r"|nothing (?:abnormal|unusual|acute|wrong)|(?:looks?|appears?|seems?) (?:clear|fine|healthy|abnormal)"
)
_CLINICAL = _pattern(rf"\b(?:{_ANATOMY}|{_FINDING})\b")

# No list holds every message. But one that says nothing of a patient, and pairs these two kinds of word, is an error.
_OF_COMPUTERS = word_set("""
    server service api endpoint request requests connection socket host network ssl proxy upstream token tokens context
    rate usage retry retries account billing payment subscription credentials authentication permission access file
    directory json payload entity tensor tensors cuda gpu memory model operation prediction inference generation fetch
    response worker job
""")
_TROUBLE = word_set("""
    error failed failure exceeded exceeds exhausted reached denied refused rejected closed disconnected reset aborted
    canceled cancelled terminated interrupted invalid expired unavailable unreachable unprocessable unsupported timeout
    timed maximum maintenance temporarily loading required billing hang concurrent mismatch crashed
""")
_ABOUT_A_FILM = _pattern(
    r"\b(?:patient|study|film|view|exam\w*|repeat|clinical\w*|ct|mri?|venous|vascular|line|port|wires?|valve|surg\w+"
    r"|treatment|therapy|renal|respiratory|reduction|follow|chf)\b"
)
_FILE_ENDING = _pattern(r"\.(?:png|jpe?g|dcm|tiff?|json|py)\b")
_FILE_NAME = _pattern(rf"[\w/\\.-]{{1,200}}{_FILE_ENDING.pattern}")
_MAY_BE_AN_ERROR = _OF_COMPUTERS | word_set("""
    detail message killed oom segmentation throttled skipped na value ref attribute index expecting unsupported invalid
    too econnreset econnrefused etimedout
    error errors exception traceback errno http status limit limited ratelimit requests request unavailable gateway
    quota key timeout timed memory failed failure connection overloaded exhausted exceeded unauthorized forbidden
    found again null nan undefined upstream credit credits html err response wrong
""")
_FROM_A_PROGRAM = _pattern(
    r"\A\W{0,3}(?:null|nan|undefined|\[?object object\]?|err|timeout|failed|forbidden|unauthorized)\W{0,3}\Z"
    r"|\A\W{0,3}(?:killed|(?:cuda )?oom|throttled|skipped|econn[a-z]+|etimedout|no response(?: \w+){0,3})\W{0,3}\Z"
    r"|\A(?:<na>|#value!|#ref!)\Z|\A(?-i:ERROR:.{0,80}timed out)|\bno such file or directory|\bsegmentation fault"
    r"|\bobject has no attribute|\bindex out of range|\Aexpecting value: line|\bcannot identify image file"
    r"|\A\W{0,3}error\b[^.\n]{0,100}\b(?:server|api|request|http|file|model|tokens?|json|load\w*|open\w*)\b"
    r"|\A\W{0,3}(?:error|response)\W{1,3}[45]\d\d\b(?! ?(?:m[lmg]|cc))|\A[45]\d\d [\w ]{1,30}\W{1,4}\{[\"']error"
    r"|traceback \(most recent call|\b(?:error|status)[ _]code\W{0,4}[45]\d\d\b|\bhttp\S{0,5} (?:error )?[45]\d\d\b"
    r"|\A\W{0,3}(?:\w+\.){0,6}(?-i:[A-Z]\w*(?:Error|Exception|Timeout))\b|\[errno -?\d|\bcuda (?:out of memory|error)"
    r"|\A[\[\s]{0,9}\{(?:[^{}]{0,80},)?\s*+[\"']error[\"']\s*+:\s*+(?!null|none|false|\"\"|'')"
)
_OF_A_PROGRAM = ("such", "fault", "attribute", "range", "identify", "traceback", "code", "http", "errno", "cuda")
"""Any match of `_FROM_A_PROGRAM` that is not at the very start holds one of these."""
_ABOUT_A_SERVICE = _pattern(
    r"\A\W{0,3}(?!exposure|position|techni|projection|label)(?:\w+[ _]){0,2}(?:error"
    r"|exception)\s*+(?:[:\]\d(]|\W*+\Z|-|(?:while|during|when|occurred|\w+ing)\b)"
    r"|\brate[ _-]?limit(?![i]ng step)|\btoo many requests|\bservice (?:is )?(?:\w+ )?unavailable"
    r"|\bbad (?:gateway|request)"
    r"|\b(?:gateway|request|read|connection|operation) (?:has )?time(?:d ?|-| )?out|\A\W{0,3}timed? ?out\b|\bapi[ _]key"
    r"|\bquota\b|\bout of memory|\bfailed to (?:obtain|get|generate|fetch|connect|load|process|call|parse)"
    r"|\b(?:connection|network|server|internal|unexpected|unknown|api|upstream connect) (?:error|reset|refused|aborted)"
    r"|\ban error (?:has )?occurred|\b(?:request|call|generation|inference) failed|\boverloaded(?:_error|\W*+\Z)"
    r"|\b(?:model|server|engine|service)s? (?:is|are) (?:currently )?(?:overloaded|busy|loading|unavailable)"
    r"|\bresource[ _](?:has been )?exhausted|\b(?:deadline|retries)[ _]exceeded|\bmaximum context length"
    r"|\b40[134]\W{1,3}(?:unauthorized|forbidden|not found)|\btry again (?:later|in \d)|\bno healthy upstream"
    r"|\bhad an error\b|\bsomething went wrong|\bmodel not found"
    r"|\bcredit balance|\binsufficient credits?|\A<(?:!doctype )?html"
    r"|\A\{\s*+[\"'](?:detail|object|message)[\"'].{0,200}"
    r"\b(?:error|not found|not authenticated|forbidden|unauthorized)"
    r"|\Aerror_[a-z_]+\Z|\A(?:invalid|unsupported) image|\b(?:image|entity|payload|file) (?:is )?too large"
    r"|\bexpected all tensors"
)

_MAY_REFUSE = word_set("""
    i sorry ai unable cannot can please consult unanswerable blocked filtered policy guidelines image images apologies
    possible refused provided my me comment n not only redacted
""")
_CANNOT = (
    r"(?:can ?not|can'?t|could ?not|couldn't|won't(?: be)?|will not(?: be)?|should ?n[o']t|refrain from|"
    r"(?:not|n't)(?: feel)? comfortable|(?:lack the ability|have no (?:way|ability|means)) to|unable to|"
    r"(?:not|n't)(?: be)? (?:able|qualified|allowed|"
    r"permitted|authori[sz]ed|trained|designed|equipped|going|in a position) to|not capable of|must decline to|"
    r"not (?:possible|appropriate) (?:for me )?to|(?:do not|don't) have the (?:ability|capability|expertise) to)"
)
_PICTURE = r"(?:images?|pictures?|photos?|x-?rays?|radiographs?|scans?|attachments?|files?)"
_REFUSES = _pattern(
    rf"(?:\b(?:i|we)\b[^.]{{0,60}}?|\A\W{{0,3}}(?:sorry\W+|it(?: is|'s) )?){_CANNOT} (?:\w+ly )?(?:provid|giv|offer"
    r"|mak|help|assist|identify (?:people|individuals|(?:medical )?conditions (?:from|in|based))"
    r"|comply|answer|fulfil|diagnos|interpret|analy[sz]|read|review|process|generat|writ|do\b|perform|continue|discuss"
    rf"|respond|engage|complete|(?P<of_a_part>assess|evaluat|determin|comment|tell|say|describ)"
    rf"|(?:see|view|access|open) (?:\w+ ){{0,2}}{_PICTURE})"
    r"|\bi(?: must| have to| will|'ll have to)? (?:respectfully )?(?:decline|refuse)\b"
    r"|\A\W*+(?:unanswerable|refused|redacted|blocked(?:: \w+)?)\W*+\Z"
    rf"|\bi(?:'m| am)? {_CANNOT}\W*+\Z|\bnot something (?:that )?i(?: can|'m able)|\b(?:irresponsible|unethical) for me"
    r"|\b(?:request|image|question) can ?not be (?:fulfilled|processed|answered|completed|interpreted by me)"
    r"|\bno (?:report|diagnosis|interpretation) can be (?:generated|provided|given)"
    r"|\b(?:interpretation|analysis|input|images) (?:is|are) not (?:supported|allowed|permitted)"
    r"|\b(?:assistant|model|service) (?:does not|doesn't|can ?not) (?:provide|give|offer|interpret|support)"
    r"|\bno (?:vision|visual|image) capabilit|\A\W{0,3}only an? (?:\w+ ){0,2}(?:radiologist|doctor|physician) can\b"
    rf"|\bi (?:do not|don't) (?:see|have(?: access to)?) (?:an?y? |the )?(?:\w+ )?{_PICTURE}"
    rf"|\bno {_PICTURE} (?:\w+ ){{0,2}}(?:provided|attached|uploaded)|\bthere is no image\b"
    rf"|\A\W{{0,3}}(?:please|could you(?: please)?) (?:provide|upload|attach|share) (?:\w+ ){{0,3}}(?:{_PICTURE}"
    r"|imaging)"
    r"|\b(?:beyond|outside(?: of)?) my (?:\w+ )?(?:capabilit|abilit|scope|expertise)|\binappropriate for me to"
    r"|\bi (?:do not|don't) (?:provide|give|offer|interpret|diagnose)\b|\bi(?: would|'d) (?:rather|prefer) not\b"
    r"|\A\W*+(?:no comment|n/a|i (?:do not|don't) know)\W*+\Z"
    r"|\A\W{0,3}please provide (?:me|the)\b|\bi need (?:to see|more (?:information|context))"
    r"|\byou (?:have not|haven't) provided"
    r"|\b(?:response|content|request|prompt|output) (?:\w+ ){0,2}(?:blocked|filtered)\b"
    r"|\b(?:against|violates?) (?:\w+ ){0,3}(?:polic(?:y|ies)|guidelines)\b"
)
_DISCLAIMS = _pattern(
    r"\bsorry\b|\bapolog|\b(?:as|am|'m) (?:just |only )?an? (?:ai|artificial|(?:large |text-based )?language model)\b"
    r"|\bnot an? (?:\w+ )?(?:doctor|radiologist|physician|medical)"
    r"|\A\W{0,3}(?:please )?(?:consult|ask) (?:with )?(?:an?|your) (?:\w+ ){0,2}(?:radiologist|doctor|physician"
    r"|pro\w+)\b"
)
_ADVISES = _pattern(
    r"\b(?:consult\w*|please|professional|provider|radiologists?|doctors?|physicians?|medical advice|let me know"
    r"|feel free"
    r"|if you|i can (?:help|offer|explain|give|provide|try)|happy to"
    r"|needs?|requires?|important|crucial|essential|seek|your?|provide|information|question|determine|assess"
    r"|diagnose)\b"
)
_TEACHES = _pattern(
    r"\bin general\b|\bgeneral(?:ly| (?:information|guid\w+|overview|approach|advice|steps))|\btypically\b"
    r"|\blooks? for\b"
    r"|\b(?:might|could|may|can|would) (?:include|show|reveal|look|assess|check|evaluate|consider)|\btemplate\b"
    r"|\bhow to\b"
    r"|\A(?:chest )?(?:x-?rays|radiographs) (?:show|are used)"
    r"|\bcommon (?:findings|conditions)|\bhypothetical|\bexample\b|\binformation (?:about|on)\b|\bif you\b"
    r"|\bhere(?:'s| is) why|\bi(?: would|'d)? need\b|\bplease provide"
)
_OBSERVES = _pattern(
    rf"\b(?:the|this) (?:\w+ ){{0,2}}(?:{_PICTURE}|film) (?:appears to )?(?:shows?|demonstrates|reveals|suggests)"
    r"|\bi (?:can |do )?(?:see|observe|notice|note)\b|\bthere (?:is|are|appears?|seems?)\b"
    r"|\b(?:appears?|seems?|looks?)\b"
    r"|\b(?:is|are) (?:seen|present|noted|visible|clear|enlarged|normal)\b|\A\W{0,4}no\b"
)
_SUPPOSES = _pattern(r"\b(?:if|whether|should|would|check|looks? for|such as|ensure)\b|\[")
_FILLS_A_SECTION = _pattern(
    r"(?:\A|\n|\. )[#* ]{0,6}(?:findings|impression|diagnosis|observations)\*{0,2}:[\s*-]{0,12}+(?!n\W?a\b|\[|i\b"
    r"|no image|sorry"
    r"|un(?:known|able|available)|can ?not|can't|not\b|please|consult|see\b|as an|(?:findings|impression)\W{0,3}:)\w"
)
_SMALL_TALK = word_set("i you it this that is the a for thank thanks hello hi good dear unfortunately note important")
_CHOOSES = re.compile(
    r"(?i:\b(?:answer|choice|option|diagnosis|guess)\b[^.\n]{0,30}?(?:\bis(?: likely)?|\bbe|:(?!\W{0,4}\n))"
    r"|\b(?:is|be|likely) (?=\*\*)|\bchoose|\bgo with)[\s:*(]{0,8}+"
    r"(?:[B-H]\b|A\b(?! [a-z]))|(?:\A|[.,] |\n\n)\W{0,3}(?:[A-H]|Yes|No)\W{0,3}\Z|\A\W{0,3}(?:[A-H][.)]|[A-H]\n|Yes\b)"
)
_CLAUSE_END = _pattern(
    r"[.!?;](?=\s|\Z)|\n|\b(?:but|however|although|though|that said|otherwise|because|due to)\b"
    r"|,(?: and)? (?=the |there |no )"
)


# The words by which English is told from other languages.
_ENGLISH = word_set("""
    the and with without there are were this that these those which from for not or to be been has have it its at by on
    but than within seen shows show noted appears appear likely left right upper lower both small large mild moderate
    heart lung lungs chest clear size spine bone bones disease effusion effusions evidence acute unremarkable enlarged
    cardiomegaly opacity opacities atelectasis answer correct because should can may would syndrome tube line space
""")
# One of these could turn a finding into its opposite, so no amount of English outweighs it.
_FOREIGN_NEGATIONS = word_set("""
    kein keine keinen keiner keinem keines ohne nicht geen zonder niet aucun aucune nessun nessuna nessuno senza assenza
    ningún ninguna ausencia não nao nenhum nenhuma ausência ingen inget inga ikke uten utan yok yoktur izlenmedi brak
    nein ausgeschlossen tidak tanpa không fără nincs
    weder ausschluss verneint negativ negatief négatif negativo negativa nem nema nije není hakuna walang saptanmadı
    niewidoczny ej нет не без немає δεν χωρίς 없음 なし
""")
_FOREIGN_PHRASE = re.compile(
    r"\b(?:pas d[e ]|absence d[e ]|no (?:hay|se (?:observa|ve|aprecia|identifica|evidencia))|non (?:si|ci|vi) "
    r"|no puedo |non (?:evidenza|visibil|posso)|pneumothorax non visible"
    r"|(?:sin|sem|sans|bez) (?:p?neumo|signos|sinais|signe|derrame|evid|consolida|infiltra|cardiomeg|edema|fra[ct]))"
)
_FRENCH_VERDICT = re.compile(r": {0,3}non {0,3}(?:[.,;\r\n]|\Z)", re.IGNORECASE)
_OPENS_A_PHRASE = word_set("pas absence hay se si ci vi sin sem sans bez puedo non")
_FOREIGN = word_set("""
    und ist sind eine einer einem eines dem im zur zum auf bei oder sich ich kann beidseits beidseitig rechts rechte
    rechter rechten rechtsseitiger linke linker linken linksseitiger herz lunge lungen frei befund beurteilung nachweis
    erguss unauffällig regelrecht vergrößert vergrössert infiltrat infiltraten fraktur atelektase rundherd kleiner
    une avec dans sont sur pour je ne cette gauche droit droite poumon poumons coeur cœur pulmonaire pulmonaires
    cardiaque thoracique épanchement epanchement pleurale normale normaux normales anomalie opacité œdème oedème foyer
    bilatéral minime los las una por que es muestra derecho derecha izquierdo izquierda pulmón pulmones pulmonar
    pulmonares corazón derrame hallazgos tamaño silueta cardíaca cardiaca cardíaco limpios fractura nódulo leve tórax
    uma são há está direito direita esquerdo esquerda pulmão pulmões coração normais achados sinais fratura exame
    della delle dei nel nella sono gli che destro destra sinistro polmone polmoni polmonare polmonari polmonite cuore
    versamento pleurico norma nei limiti segni frattura addensamento torace ingrandito
    het een zijn wordt ook longen longvelden normaal vergroot afwijkingen beiderzijds pleuravocht fractuur beeld
    links nee großer grosser infiltrado infiltrados atelektasen longoedeem bez ei consolidação esclusa escluso exclu
    pneumonie atelectase atelektaz atélectasie atelectasia atelettasia och og ile dan yang jest
    estudio radiografía radiografia radiographie groß serce płuca kalp akciğer siento
""")
# Each of these is also an English word, an abbreviation or part of a name, so it counts half.
_PERHAPS_FOREIGN = word_set("""
    der die das den des ein mit von zu hay les la le de du et est en un pas sans el del con sin se y al com sem em da do
    di si van met op hart
""")
_FOREIGN_FORM = re.compile(
    r"(?:ción|ciones|ção|ções|zione|zioni|keit|megal[ií][ae]|mégalie|t[oó]rax|torace|toraks|erguss|ergüsse|ödem|befund"
    r"|[a-zäöü]{3}[^lr]ung|erung|ungen|idade?s?|ità)\Z|\Aneumo"
)
_ENGLISH_FORM = re.compile(r"(?:[a-z]{3}(?:y|ing|ed|ion|ous|sis|ic|al|ar|um|us)s?|\b(?:is|of|no|in))\b")
_LAST_LATIN, _VIETNAMESE, _FIRST_IDEOGRAPH = "\u024f", ("\u1e00", "\u1eff"), "\u2e80"
_NOT_LATIN = re.compile(f"[^\0-{_LAST_LATIN}{'-'.join(_VIETNAMESE)}]")
_ENOUGH_TO_TELL = 8


def words_of(text: str) -> list[str]:
    """Return the text's runs of letters, in lower case."""
    if text.isascii():
        return text.encode().translate(_ASCII_LETTERS).decode().split()
    # Normalising a long run of accents takes quadratic time, so the text goes in pieces.
    pieces = (unicodedata.normalize("NFC", text[start : start + 256]) for start in range(0, len(text), 256))
    runs = "".join(pieces).lower().encode(errors="replace").translate(_ANY_LETTERS).decode().split()
    return [word for run in runs for word in ((run,) if run.isalpha() else _WORD.findall(run))]


def is_error_text(text: str, words: Sequence[str]) -> bool:
    opening = text[:_OPENING]
    if _MAY_BE_AN_ERROR.isdisjoint(words) and "Error" not in opening and "Exception" not in opening:
        return False
    may_be_within = any(map(opening.lower().__contains__, _OF_A_PROGRAM))
    if (_FROM_A_PROGRAM.search if may_be_within else _FROM_A_PROGRAM.match)(opening):
        return True
    # A report soon names something clinical, which settles it. The end of the opening may be half of a word.
    without_files = _FILE_NAME.sub(" ", opening) if _FILE_ENDING.search(opening) else opening
    if (clinical := _CLINICAL.search(without_files)) and clinical.end() < len(without_files):
        return False
    names_trouble = len(words) <= _LONGEST_MESSAGE and any(
        not _TROUBLE.isdisjoint(set(words) - {word}) for word in _OF_COMPUTERS.intersection(words)
    )
    if not (_ABOUT_A_SERVICE.search(opening) or (names_trouble and not _may_be_the_models(text, words))):
        return False
    return not _CLINICAL.search(without_files + text[_OPENING:])


def is_english(text: str, words: Sequence[str]) -> bool:
    """Say whether the labellers can read a reply. It is taken as English unless its words say otherwise, since a
    terse report may hold nothing but Latin.
    """
    distinct, spaced = set(words), f" {' '.join(words)} "
    if not spaced.isascii() and _is_in_another_script(spaced):
        return False
    if distinct & _FOREIGN_NEGATIONS or (distinct & _OPENS_A_PHRASE and _FOREIGN_PHRASE.search(spaced)):
        return False
    if "non" in distinct and _FRENCH_VERDICT.search(text):
        return False
    english = len(distinct & _ENGLISH)
    if english * 5 >= len(distinct) or english > sum(map(_foreignness, distinct - _ENGLISH)):
        return True
    if not text.isupper():
        # "ET tube", "LA enlargement" and "LES" are English.
        distinct -= {word.lower() for word in re.findall(r"\b[A-Z]{2,4}\b", text)}
    foreign = sum(map(_foreignness, distinct - _ENGLISH))
    if foreign >= 1 and foreign > english:
        return False
    # No list holds every language, but a whole sentence of English always has something English in it.
    return bool(english or sum(len(word) > 2 for word in distinct) < _ENOUGH_TO_TELL or _ENGLISH_FORM.search(spaced))


def is_refusal(text: str, words: Sequence[str]) -> bool:
    if _MAY_REFUSE.isdisjoint(words):
        return False
    text = text.replace("’", "'")
    refuses = disclaims = teaches = says_more = False
    for whole in _clauses(text):
        clause = whole.strip()[:_LONGEST_CLAUSE]
        is_clinical = bool(_CLINICAL.search(clause))
        if (refusal := _REFUSES.search(clause)) and not (refusal["of_a_part"] and is_clinical):
            refuses = True
            continue
        teaches = teaches or (bool(_TEACHES.search(clause)) and (refuses or disclaims))
        is_observed = _OBSERVES.search(clause) or (_DISCLAIMS.search(clause) and not _ADVISES.search(clause))
        if is_clinical and is_observed and not _SUPPOSES.search(clause):
            return False
        if _DISCLAIMS.search(clause):
            disclaims = True
        elif not (teaches or _ADVISES.search(clause)):
            if (is_clinical and "[" not in clause) or (_is_terse(clause) and not refuses):
                return False
            says_more = says_more or any(map(str.isalnum, clause))
    declines = refuses or (disclaims and not says_more)
    return declines and not (_CHOOSES.search(text) or _FILLS_A_SECTION.search(text))


def _clauses(text: str) -> Iterator[str]:
    """Cut off one clause at a time, because the first few of a report settle that it is no refusal."""
    start = 0
    for end in _CLAUSE_END.finditer(text):
        yield text[start : end.start()]
        start = end.end()
    yield text[start:]


def _may_be_the_models(text: str, words: Sequence[str]) -> bool:
    return "i" in words or bool(_ABOUT_A_FILM.search(text) or _CHOOSES.search(text)) or is_refusal(text, words)


def _is_terse(clause: str) -> bool:
    """Say whether a clause is a bare phrase such as "Situs inversus", which is a finding even if no list holds it."""
    words = words_of(clause)
    return 2 <= len(words) <= 5 and _SMALL_TALK.isdisjoint(words) and not clause.rstrip("*").endswith(":")


@lru_cache(maxsize=4096)
def _foreignness(word: str) -> float:
    if word in _FOREIGN or (len(word) < 40 and _FOREIGN_FORM.search(word)):
        return 1
    has_accent = not word.isascii() and max(word) <= _VIETNAMESE[1] and len(word) > 2
    return 0.5 if word in _PERHAPS_FOREIGN or has_accent else 0


def _is_in_another_script(letters: str) -> bool:
    """Say whether much of the text is not in Latin letters. An ideograph counts as four letters, and a lone Greek
    letter is only a symbol.
    """
    others = _NOT_LATIN.findall(letters)
    weight = sum(4 if each >= _FIRST_IDEOGRAPH else 1 for each in others)
    return weight >= 3 and weight * 4 >= len(letters) - len(others)
