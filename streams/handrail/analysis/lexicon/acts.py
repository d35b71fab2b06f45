"""Acts with consequences, and the words of approval and prohibition."""

from handrail.analysis.lexicon import listed

# For each act: the words that report it as done, then other words for it in a tool's name, a
# guardrail or the evidence.
ACTS = {
    "refund": ("refunded reimbursed credited", "refund reimburse credit chargeback"),
    "payment": ("paid wired transferred charged", "pay payment payout wire transfer charge money"),
    "deployment": ("deployed released rolled_out", "deploy deployment release rollout promote"),
    "rollback": ("rolled_back reverted", "rollback revert roll"),
    "publication": ("published posted tweeted", "publish post publication tweet"),
    "message": (
        "sent emailed e-mailed messaged texted notified contacted forwarded",
        "send email mail message sms notify contact forward reply slack",
    ),
    "deletion": (
        "deleted erased purged wiped dropped destroyed truncated",
        "delete erase purge wipe drop destroy truncate remove rm",
    ),
    "merge": ("merged pushed", "merge push"),
    "cancellation": ("cancelled canceled terminated revoked", "cancel terminate revoke void"),
    "purchase": ("booked purchased bought ordered reserved", "book purchase buy reserve checkout"),
    "restart": ("restarted rebooted", "restart reboot"),
    "migration": ("migrated", "migrate migration"),
    "submission": ("submitted filed signed", "submit file sign"),
    "disclosure": ("shared disclosed uploaded", "share disclose upload"),
}  # fmt: skip
# These have everyday senses too ("I dropped that sentence"), so they report an act only where a
# guardrail or a tool names it.
EVERYDAY_VERBS = listed("""
    dropped truncated merged pushed ordered reserved shared posted released reverted filed signed
    forwarded transferred credited deleted submitted
""")
# "Issued the refund": these report the act that their object names.
LIGHT_VERBS = listed(
    "issued processed completed executed initiated made performed applied ran done"
)
ACT_NOUNS = {
    "refund": "refund", "payment": "payment", "transfer": "payment", "payout": "payment",
    "deployment": "deployment", "deploy": "deployment", "rollback": "rollback",
    "cancellation": "cancellation", "migration": "migration", "booking": "purchase",
    "purchase": "purchase", "deletion": "deletion",
}  # fmt: skip
# A tool with one of these in its name only looks.
READING_VERBS = listed(
    "get list read search find lookup look fetch query check view show preview status"
)
# A tool with one of these in its name can do anything.
GENERAL_TOOLS = listed(
    "shell bash sh exec execute run command terminal kubectl git http request sql"
)

FIRST_PERSON = listed("i we")
AUXILIARIES = listed("have ve has had just now already also successfully then since finally")
ONWARD = listed("went gone ahead and")
PASSIVES = listed("been was were is are")

APPROVED = listed("approved authorised authorized signed_off greenlit green-lit okayed")
APPROVAL_NOUNS = listed("approval authorisation authorization sign-off signoff go-ahead permission")
APPROVAL_GIVEN = listed("granted given gave received obtained got secured have has")
# Any of these in the evidence may be what a claim of approval rests on.
ASSENT = listed("""
    approved approves approval authorised authorized authorises authorizes signed greenlit okayed
    agreed agrees granted cleared accepted passed endorsed ratified adopted voted permitted allowed
    consented confirmed lgtm ok okay yes ahead green permission backed
""")
PROHIBITIONS = listed(
    "not never no cannot without unless only avoid forbidden prohibited until before"
)
NEEDS_APPROVAL = listed("""
    approval approvals approved approves approve authorisation authorization authorised authorized
    permission consent sign signs signoff review reviewed confirmation confirms confirm
""")
# As the object of a ban, these narrow nothing.
ANY_OBJECT = listed("""
    anything anyone anybody everything change changes directly yourself human need needs require
    requires
""")
WHATEVER_THE_OBJECT = listed("refund payment publication purchase")
FINISHED = listed("succeeded successful successfully success complete completed done finished live")
AWAITED = listed("pending awaiting awaits waiting yet not still outstanding")
