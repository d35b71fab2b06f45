"""The pieces that the readers look for, to be put together at random."""

_SIGNS = [*" " * 12, *".,:;-/+%$€£¥°#@_^*()[]{}|\"'\\\n\t~<>=?", ". ", ", ", " - ", "\r\n"]
_DIGITS = [*"0123456789", "00", "000", "12", "24", "31", "100", "2025", "1.5", "1,000", "9" * 45]
_ODD = ["５", "٣", "½", "²", "⁻", "×", "−", "—", "→", "é", "İ", "ß", "µ", "\u200b", "\u202f", "語"]
_ODD += ["①", "\U00011f51", "\\ud800", "😀", "₹"]
_CODE = ['{"a":', '"b":', "true", "false", "null", "\\u20ac", "\\n", "|---|", "a,b\n", "https://"]
_WORDS = """e x k m b s t z v p am pm st th kg ms f usd eur rs million bn hours days percent one two
    twenty hundred dozen half third quarter point a of and to from in by out between about up over
    per month year may May March Monday weekend noon minus step version order total each not no
    all some rose fell passed failed tests because than I refunded approved Alice Bob com www
"""
PIECES = [
    *_SIGNS,
    *_DIGITS * 2,
    *_ODD,
    *_CODE,
    *_WORDS.split(),
    *(f" {w} " for w in _WORDS.split()),
]
