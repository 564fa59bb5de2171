"""The English words that both prompts and edit instructions are read by."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


COLOURS = word_set("""red orange yellow green blue purple violet pink brown black white gray grey golden
    gold silver beige teal turquoise cyan magenta crimson maroon navy blonde""")
SHADES = word_set("light dark pale deep bright")
PREPOSITIONS = word_set("""in on at by with without to from into onto under over above below behind beside
    between inside outside near next beneath underneath against across along around through among
    atop toward towards like as for within during amid past upon""")
