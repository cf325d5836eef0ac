from itertools import product

from trimodal.media.text.words import WORD, words


def test_ascii_text_gives_the_words_of_the_general_pattern():
    for characters in product("aB1_' -\n", repeat=5):
        text = "".join(characters)
        assert words(text) == WORD.findall(text.casefold()), text
