"""What counts as a word, and one script for Chinese."""

import re
from functools import cache
from typing import Any
from unicodedata import normalize

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
WORD = regex.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:['’]{_LETTERS})*", regex.V1)
_HAN = regex.compile(r"\p{Han}")
_KANA_OR_HANGUL = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
_ASCII_FOLDING = {code: chr(code).lower() if chr(code).isalnum() or chr(code) == "'" else " " for code in range(128)}
_QUOTATION_MARK = re.compile(r"'(?:(?!\w)|(?<!\w'))")
_NO_WORDS = re.compile(r"(?:<[^<>]*>|\[[^\[\]]*\]|[\W_])*+")
_CHINESE = {"zh", "zho", "chi", "cmn", "yue"}


def words(text: str) -> list[str]:
    """Lower-case words. In a script without spaces, such as Chinese, each character is one."""
    if text.isascii():  # the same words, several times as fast
        return _QUOTATION_MARK.sub(" ", text.translate(_ASCII_FOLDING)).split()
    return WORD.findall(normalize("NFKC", text).casefold().replace("’", "'"))


def has_words(text: str) -> bool:
    """A bare tag, such as another tool's `[ERROR]`, is no word."""
    return not _NO_WORDS.fullmatch(text)


def base_language(language: str | None) -> str | None:
    """`zh` for `zh-CN` or `cmn`, and `en` for `en_GB` or `eng`."""
    code = (language or "").strip().lower().replace("_", "-").partition("-")[0]
    return "zh" if code in _CHINESE else "en" if code == "eng" else code or None


def is_han(word: str) -> bool:
    return _HAN.match(word) is not None


def mostly_chinese(text: str) -> bool:
    return not text.isascii() and 2 * len(_HAN.findall(text)) > len(words(text))


def in_one_script(text: str, language: str | None) -> str:
    """Chinese in simplified characters. Japanese and Korean, which share characters with it, stay as they are."""
    if text.isascii() or base_language(language) in ("ja", "ko") or _KANA_OR_HANGUL.search(text):
        return text
    return _simplifier().convert(text) if _HAN.search(text) else text


@cache
def _simplifier() -> Any:
    from opencc import OpenCC

    return OpenCC("t2s")
