"""Units and currencies, by their lower-case spellings."""

from handrail.analysis.lexicon import keyed, listed

# Dimension, then size in the dimension's base unit, then spellings. A spelling that stands in two
# rows is read both ways.
UNITS = {
    "percent": {"1": "% percent per_cent pct pc prozent por_ciento pour_cent per_cento por_cento"},
    "points": {
        "1": "percentage_point percentage_points pp ppt pct_points percent_points %_points",
        "0.01": "basis_point basis_points bp bps",
    },
    "mass": {
        "0.000001": "µg ug mcg microgram micrograms",
        "0.001": "mg milligram milligrams",
        "1": "g gram grams gramme grammes",
        "1000": "kg kgs kilo kilos kilogram kilograms",
        "1000000": "t tonne tonnes metric_ton metric_tons ton tons",
        "1000000000000": "mt megatonne megatonnes",
        "907184.74": "ton tons",
        "28.349523125": "oz ounce ounces",
        "453.59237": "lb lbs pound pounds",
        "6350.29318": "stone",
    },
    "length": {
        "0.000000001": "nm nanometre nanometres nanometer nanometers",
        "0.000001": "µm micron microns",
        "0.001": "mm millimetre millimetres millimeter millimeters",
        "0.01": "cm centimetre centimetres centimeter centimeters",
        "1": "m metre metres meter meters",
        "1000": "km kms kilometre kilometres kilometer kilometers",
        "0.0254": "inch inches",
        "0.3048": "ft foot feet",
        "0.9144": "yd yds yard yards",
        "1609.344": "mi mile miles",
    },
    "area": {
        "1": "m2 sqm sq_m square_metre square_metres square_meter square_meters",
        "1000000": "km2 sq_km square_kilometres square_kilometers",
        "0.09290304": "sqft sq_ft square_foot square_feet",
        "2589988.110336": "sq_mi square_mile square_miles",
        "4046.8564224": "acre acres",
        "10000": "ha hectare hectares",
    },
    "volume": {
        "0.001": "ml cc millilitre millilitres milliliter milliliters",
        "0.01": "cl centilitre centilitres",
        "1": "l litre litres liter liters",
        "1000": "m3 cubic_metre cubic_metres cubic_meter cubic_meters",
        "3.785411784": "gal gallon gallons",
        "0.946352946": "qt quart quarts",
        "0.473176473": "pint pints",
        "0.2365882365": "cup cups",
        "0.0295735295625": "fl_oz fluid_ounce fluid_ounces",
        "0.01478676478125": "tbsp tablespoon tablespoons",
        "0.00492892159375": "tsp teaspoon teaspoons",
    },
    "time": {
        "0.000000001": "ns nanosecond nanoseconds",
        "0.000001": "µs microsecond microseconds",
        "0.001": "ms msec millis millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days business_day business_days working_day working_days calendar_days",
        "604800": "w wk wks week weeks",
        "1209600": "fortnight fortnights",
        "2629800": "mo month months",
        "31557600": "y yr yrs year years",
        "315576000": "decade decades",
        "3155760000": "century centuries",
    },
    "data": {
        "0.125": "bit bits",
        "1": "b byte bytes",
        "1000": "kb kilobyte kilobytes",
        "1000000": "mb megabyte megabytes",
        "1000000000": "gb g gigabyte gigabytes",
        "1000000000000": "tb terabyte terabytes",
        "1000000000000000": "pb petabyte petabytes",
        "1024": "kb kib ki kibibyte kibibytes",
        "1048576": "mb mib mi mebibyte mebibytes",
        "1073741824": "gb gib gi g gibibyte gibibytes",
        "1099511627776": "tb tib tebibyte tebibytes",
    },
    "bandwidth": {"1000": "kbps kbit/s", "1000000": "mbps mbit/s", "1000000000": "gbps gbit/s"},
    "speed": {
        "1": "km/h kph kmh kilometres_per_hour kilometers_per_hour kilometers_an_hour",
        "1.609344": "mph miles_per_hour miles_an_hour",
        "3.6": "m/s metres_per_second meters_per_second",
        "1.852": "knot knots",
    },
    "power": {
        "1": "w watt watts",
        "1000": "kw kilowatt kilowatts",
        "1000000": "mw megawatt megawatts",
        "1000000000": "gw gigawatt gigawatts",
    },
    "energy": {
        "1": "wh",
        "1000": "kwh kilowatt_hours",
        "1000000": "mwh megawatt_hours",
        "1000000000": "gwh gigawatt_hours",
        "1000000000000": "twh",
    },
    "frequency": {"1": "hz hertz", "1000": "khz", "1000000": "mhz", "1000000000": "ghz"},
    "voltage": {"0.001": "mv", "1": "v volt volts", "1000": "kv"},
    "celsius": {"1": "°c °_c c celsius degrees_c degrees_celsius degrees_centigrade"},
    "fahrenheit": {"1": "°f °_f f fahrenheit degrees_f degrees_fahrenheit"},
    "money": {"0.01": "¢ cent cents pence p"},
    "": {"1": "x times fold ° degree degrees"},
}

CURRENCY_SIGNS = keyed({
    "dollar": "$", "USD": "us$ u.s.$", "CAD": "c$ ca$", "AUD": "a$ au$", "NZD": "nz$",
    "HKD": "hk$", "SGD": "s$", "BRL": "r$", "MXN": "mx$", "EUR": "€", "GBP": "£", "yen": "¥",
    "INR": "₹ rs rs.", "KRW": "₩", "RUB": "₽", "TRY": "₺", "ILS": "₪", "NGN": "₦", "PHP": "₱",
    "UAH": "₴", "VND": "₫", "THB": "฿", "BTC": "₿",
})  # fmt: skip
CURRENCY_NAMES = keyed({
    "dollar": "dollar dollars bucks dolar dolares dollari 美元 美金 ドル 달러 доллар долл دولار",
    "USD": "us_dollars u.s._dollars", "CAD": "canadian_dollars",
    "AUD": "australian_dollars", "EUR": "euro euros евро 欧元 ユーロ 유로",
    "GBP": "pound pounds sterling quid", "JPY": "yen japanese_yen 円 日元",
    "CNY": "yuan renminbi rmb 元", "KRW": "원", "INR": "rupee rupees",
    "CHF": "franc francs swiss_francs", "RUB": "rouble roubles ruble rubles руб",
    "MXN": "peso pesos", "ZAR": "rand", "BRL": "reais", "PLN": "zloty zl", "SEK": "kronor",
    "THB": "baht", "NGN": "naira", "ILS": "shekels", "AED": "dirhams",
    "BTC": "bitcoin bitcoins",
})  # fmt: skip
# ISO 4217, without the codes that are also common words or names, such as ALL, TRY and PHP.
CURRENCY_CODES = listed("""
    USD EUR GBP JPY CNY CHF CAD AUD NZD HKD SGD INR KRW SEK NOK DKK PLN CZK HUF RUB UAH BRL MXN ARS
    CLP ZAR NGN KES EGP AED SAR QAR KWD ILS THB IDR MYR VND TWD PKR BDT LKR ISK BGN GHS BHD OMR JOD
""")
NO_MINOR_UNIT = listed("JPY KRW VND CLP")
# What a sign or a word that several currencies share may stand for.
CURRENCY_FAMILIES = {
    "dollar": listed("USD CAD AUD NZD HKD SGD MXN TWD ARS CLP"),
    "yen": listed("JPY CNY"),
}
CURRENCY_SPELLINGS = CURRENCY_SIGNS | CURRENCY_NAMES | {c.lower(): c for c in CURRENCY_CODES}
CURRENCIES = frozenset({*CURRENCY_SPELLINGS.values(), "money"})
# A plain number under a key with one of these words is a sum of money.
MONEY_WORDS = listed("""
    amount subtotal price prices cost costs fee fees balance tax refund charge charges paid payment
    revenue budget salary income
""")
