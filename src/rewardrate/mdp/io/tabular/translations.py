"""English terms for the German, French and Spanish words that occur in headings."""

import re

# Each pattern matches whole words in lowercase without accents. A space in brackets stands for an accented letter of
# a file that is not UTF-8. Earlier entries apply first.
_PATTERN_BY_TERM = {
    "next state": r"(folge|ziel|nachfolge)zustand",
    "next": r"nachster|suivant|siguiente",
    "state": r"zustand|e?tat|estado",
    "action": r"aktion|massnahme|entscheidung|acci[o ]n",
    "probability": r"(ubergangs)?wahrscheinlichkeit|probabilite?|probabilidad",
    "rate": r"ubergangsrate|taux|tasa",
    "cost rate": r"kosten(satz|rate)",
    "cost": r"kosten|co[u ]ts?|cost[eo]s?",
    "other cost": r"\w+kosten",
    "reward": r"belohnung|gewinn|r[e ]compense|recompensa",
    "revenue": r"erl[o ]se?|umsatz|ertrag|recettes?|ingresos?",
    "duration": r"(verweil)?dauer|verweilzeit|dur[e ]e|duraci[o ]n",
    "other duration": r"\w+dauer",
    "time": r"zeit|temps|tiempo",
    "n": r"anzahl|nombre de|effectif",
    "frequency": r"h[a ]ufigkeit|fr[e ]quence|frecuencia",
    "end": r"ende|beendet|fin|termine",
    "cumulative": r"kumuliert\w*|cumulee?s?|acumulad[oa]s?",
    "per day": r"(pro|je|per) tag|por dia",
    "per month": r"por mes",
    "per": r"(pro|je|par|por)(?= \w)",
    "minutes": r"minuten|minutos",
    "hour": r"stunde|heure|hora",
    "hours": r"stunden|heures|horas",
    "hourly": r"horaire",
    "day": r"jour",
    "days": r"tagen?|jours|dias",
    "week": r"woche|semaine|semana",
    "month": r"monat|mois",
    "year": r"jahr|annee|ano",
    "date": r"datum|fecha|zeitstempel|horodatage",
    "machine": r"maschine|anlage|maquina",
}
_TERMS = list(_PATTERN_BY_TERM)
_GROUPS = "|".join(f"(?P<_{index}>{pattern})" for index, pattern in enumerate(_PATTERN_BY_TERM.values()))
_ANY_WORD = re.compile(rf"\b(?:{_GROUPS})\b")


def translate_words(words: str) -> str:
    """Return normalized `words` in English: "kosten pro stunde" gives "cost per hour"."""
    return _ANY_WORD.sub(lambda match: _TERMS[int(str(match.lastgroup)[1:])], words)
