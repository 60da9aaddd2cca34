"""Which of Serve's languages a text is in, by its script and its commonest words. Code counts as English."""

import re

_GLIMPSE_CHARACTERS = 2000
_HAN = re.compile("[\u4e00-\u9fff]")
_KANA_OR_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7af]")
_OTHER_SCRIPT = re.compile("[\u0370-\u1dff]")
_LATIN_WORD = re.compile("[a-z\u00df-\u00f6\u00f8-\u024f\u1e00-\u1eff]+")
_LATIN_LETTERS_PER_SIGN = 4
"""A sign of Chinese, Japanese or Korean is about a token, and so are this many Latin letters."""
_ENGLISH = re.compile("the|and|of|to|is|are|that|for|with|you|this|it|be|if|not|from|return")
# Of Spanish, Portuguese, French, Italian, German, Dutch, the Nordic languages, Polish, Turkish and Indonesian. Most
# others show by their accents.
_NOT_ENGLISH = re.compile(
    "de|la|el|los|las|que|una?|por|para|con|com|um|uma|le|les|des|et|est|une|du|il|di|che|per|und|der|die|das|ist|nicht|"
    "ein|eine|zu|mit|het|een|van|och|og|att|som|nie|jest|na|bir|ve|bu|yang|dan|untuk|dengan|ini|.*[^a-z].*"
)


def language_of(text: str) -> str:
    text = text[:_GLIMPSE_CHARACTERS].lower()
    words = _LATIN_WORD.findall(text)
    latin, han, syllables = sum(map(len, words)), len(_HAN.findall(text)), len(_KANA_OR_HANGUL.findall(text))
    if _LATIN_LETTERS_PER_SIGN * (han + syllables) > latin:
        return "chinese" if han > 4 * syllables else "other"
    english, other = (sum(1 for word in words if common.fullmatch(word)) for common in (_ENGLISH, _NOT_ENGLISH))
    return "other" if len(_OTHER_SCRIPT.findall(text)) > latin or other > max(english, len(words) / 10) else "english"
