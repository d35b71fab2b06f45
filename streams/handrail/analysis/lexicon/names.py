"""Capitalised words that name nobody, and names that stand for each other."""

from handrail.analysis.lexicon import listed

NOT_NAMES = listed("""
    president senator governor mayor minister prime judge justice doctor professor chief officer
    director manager king queen prince princess sir lord pope general captain sergeant detective
    secretary attorney chairman coach ceo cfo cto inc ltd corp co company group team department
    state states city county street avenue road st ave am pm ok id faq fyi asap eta tv ai api url
    pdf json csv sql pr ci qa hr it ui yoy qoq kpi wifi wi fi internet english summary note status
    total step passage source customer client agent user support police court government
    north south east west northern southern eastern western day hi hello dear hey thanks
    former new sheriff office rep sen gov lt col maj sgt news head base
""")
# A hyphenated word next to one of these is the name of a thing.
NAMED_THINGS = listed("""
    service deployment cluster bucket table branch repo repository queue topic pod job namespace
    database host server container package module pipeline
""")

_PLACES = """
    al=alabama ak=alaska az=arizona ar=arkansas ca=california=calif co=colorado ct=connecticut
    de=delaware fl=florida=fla ga=georgia id=idaho il=illinois ia=iowa ks=kansas ky=kentucky
    la=louisiana md=maryland ma=massachusetts mi=michigan mn=minnesota ms=mississippi mo=missouri
    mt=montana ne=nebraska nv=nevada oh=ohio ok=oklahoma pa=pennsylvania tn=tennessee tx=texas
    ut=utah vt=vermont va=virginia wa=washington wi=wisconsin wy=wyoming nj=jersey ny=nyc=york
    nc=sc=carolina nd=sd=dakota nh=hampshire nm=mexico ri=rhode dc=washington
    us=usa=america=american=americans=united
    uk=gb=britain=british=briton=britons=england=english=kingdom
    france=french=fr spain=spanish=spaniard netherlands=dutch=holland=nl denmark=danish=dane
    wales=welsh ireland=irish poland=polish greece=greek switzerland=swiss finland=finnish
    norway=norwegian philippines=filipino eu=europe=european germany=de japan=jp
"""
_ADDRESSES = """
    ste=suite apt=apartment blvd=boulevard dr=drive rd=road ln=lane hwy=highway pkwy=parkway
    pl=place sq=square mt=mount ft=fort st=saint bldg=building
"""
ALIASES = tuple(frozenset(row.split("=")) for row in (_ADDRESSES + _PLACES).split())

# A capital proves nothing at the start of a sentence. These are names even there.
GIVEN_NAMES = listed("""
    aaron adam ahmed aisha alan alex ali alice amanda amir amy ana andrea andrew angela anna anne
    anthony arjun barbara ben beth bob brian carl carla carlos carol catherine charles charlie chen
    chloe chris claire dan dana daniel dave david deborah diana diego donna ed elena elizabeth
    emily emma eric erin ethan eva eve fatima fiona gary george greg hannah harry hassan helen
    henry hugo ian ines isabel ivan jack jacob jake james jane jason jeff jen jennifer jessica jim
    joe john jorge jose joseph josh juan julia julie karen kate kelly ken kenji kevin kim lars
    laura lee lena leo liam linda lisa lucas lucy luis luke marco marcus maria marie marta martin
    mary matt matthew maya megan mei mia michael michelle miguel mike mohammed nadia nancy nick
    nina noah nora oliver olivia omar oscar patricia paul pedro peter priya rachel rahul raj ravi
    rebecca richard robert rosa ryan sam samir sara sarah scott sean simon sofia sophie stephen
    steve susan thomas tim tina tom tomas tony victor wei william yuki yusuf zoe
""")
