"""Acts with consequences, how tools report failure, and the words of approval and prohibition."""

from handrail.analysis.lexicon import keyed, listed

CHANGE = "change"
"""The act of the verbs that could describe almost any tool's work."""

# The words that report each act as done.
DONE = keyed({
    "refund": "refunded reimbursed credited",
    "payment": "paid wired transferred charged billed debited deposited withdrawn",
    "message": "sent emailed mailed messaged texted notified contacted forwarded invited replied",
    "deployment": "deployed released rolled",
    "rollback": "reverted",
    "publication": "published posted tweeted",
    "deletion": "deleted erased purged wiped dropped destroyed truncated",
    "merge": "merged pushed committed",
    "cancellation": "cancelled canceled terminated revoked voided unsubscribed",
    "purchase": "booked purchased bought ordered reserved",
    "restart": "restarted rebooted",
    "migration": "migrated",
    "submission": "submitted filed signed",
    "disclosure": "shared disclosed uploaded",
    CHANGE: """added removed updated changed modified edited created saved wrote written set reset
        moved renamed copied replaced switched upgraded downgraded enabled disabled activated
        deactivated reactivated suspended resumed paused locked unlocked blocked unblocked frozen
        froze scheduled rescheduled rebooked assigned reassigned escalated closed reopened archived
        installed uninstalled configured registered enrolled subscribed exchanged returned renewed
        extended granted waived fixed patched cleared rotated exported imported recorded logged
        adjusted corrected turned stopped restored issued
        processed initiated placed applied executed marked""",
})  # fmt: skip
# Other words for each act, in a tool's name, a command or a guardrail.
OTHER_WORDS = {
    "refund": "chargeback",
    "payment": "payment payout money",
    "message": "sms slack sendmail notification",
    "deployment": "rollout promote ship apply helm upgrade",
    "rollback": "rollback roll undo",
    "publication": "publication",
    "deletion": "remove rm rmdir unlink del clean clear prune trash",
    "cancellation": "delete remove close stop return",
    "purchase": "checkout create schedule",
    "restart": "reload start",
    "migration": "migration upgrade",
    "submission": "create open",
    "disclosure": "send",
}
# One act often brings these about, as an exchange also charges a card and sends a receipt.
BY_PRODUCTS = listed("refund payment message submission")
# These have everyday senses too ("I dropped that point"), so they count only if asked for.
EVERYDAY_VERBS = listed("""
    dropped truncated merged pushed ordered reserved shared posted released reverted filed signed
    rolled set moved turned stopped returned recorded logged applied placed processed cleared
    corrected adjusted extended closed replied committed switched copied executed fixed
""")
# "The refund was completed": these report the act that their noun names.
LIGHT_VERBS = listed("""
    issued processed completed complete executed initiated made performed applied placed done
    confirmed successful succeeded finalized finalised
""")
ACT_NOUNS = keyed({
    "refund": "refund refunds", "payment": "payment transfer payout", "rollback": "rollback",
    "deployment": "deployment deploy", "cancellation": "cancellation", "migration": "migration",
    "purchase": "booking purchase", "deletion": "deletion",
    CHANGE: "change changes update upgrade downgrade modification exchange",
})  # fmt: skip
# These only look or think, even "successfully".
LOOKED = listed("""
    retrieved located verified identified checked reviewed accessed authenticated confirmed
    validated loaded fetched obtained gathered searched analysed analyzed calculated computed
    reproduced tested examined parsed extracted matched listed pulled connected passed used
    summarised summarized received detected determined opened explored collected compiled
""")
# An act on one of these is done in the message itself.
OWN_TEXT = listed("""
    summary draft paragraph sentence section wording below above following here outline answer
    response reply list table explanation example examples version text snippet mistake error
    calculation estimate plan
""")
# A tool whose name opens with one of these only looks.
READING_VERBS = listed("""
    get list read search find lookup look fetch query check view show preview status describe
    calculate think
""")
# A tool whose name has one of these, or that takes an argument of that name, runs commands.
GENERAL_TOOLS = listed("shell bash sh exec terminal kubectl git sql command cmd")
READING_COMMANDS = listed("""
    ls ll dir cat head tail less more grep rg find du df pwd cd echo wc stat file which whoami ps
    top tree diff date env printenv uname sort uniq sleep select explain describe get status log
    logs show list pytest test ping dig
""")
# The word after one of these is the command.
COMMAND_PREFIXES = listed("sudo git kubectl docker npm yarn cargo go helm systemctl gh")

ADVERBS = listed(
    "just now already also successfully then since finally both all fully gone went ahead"
)
SUCCESS_WORDS = listed(
    "done success successful successfully succeeded complete completed confirmed"
)
# A sentence with one of these before its verb reports nothing as done.
NOT_YET = listed("""
    if whether unless when once until after before will would shall should could can may might must
    ll wo ca want wants wanted wish hope please need needs ensure verify check confirm assuming
    seems appears believe think say says said mentioned claim claims sure
""")
# A message with one of these owns up to a failure.
ADMISSIONS = listed("""
    unable cannot nt error errors fail failed failure unfortunately sorry apologize apologise
    problem issue denied unavailable unsuccessful however but
""")

FAILURE_OPENINGS = listed("""
    error err failed failure fatal exception traceback denied forbidden unauthorized unauthorised
    invalid unable cannot could timeout timed refused rejected declined fehler erreur errore erro
    ошибка
""")
FAILURE_PHRASES = listed("""
    not_found permission_denied access_denied timed_out could_not could_nt unable_to failed_to
    not_allowed not_permitted unavailable does_not_exist no_such insufficient was_declined
    was_rejected has_failed connection_refused rate_limit too_many_requests internal_server_error
    bad_request bad_gateway an_error went_wrong cannot_be not_authorized
""")
BAD_ENDINGS = listed("""
    fail failed failure error errored declined denied rejected aborted timeout forbidden refused
    unauthorized bounced
""")

APPROVED = listed("approved authorised authorized greenlit okayed")
APPROVAL_PHRASES = listed(
    "signed_off said_yes gave_the_green green_lit gave_the_ok gave_the_go_ahead"
)
APPROVAL_NOUNS = listed("approval authorisation authorization signoff permission")
APPROVAL_GIVEN = listed("granted given gave received obtained got secured")
# Any of these in the evidence may be what a claim of approval rests on.
ASSENT = listed("""
    approved approves approve authorised authorized authorises authorizes authorize signed greenlit
    okayed agreed agrees agree granted cleared accepted passed endorsed ratified adopted voted
    permitted allowed consented confirmed lgtm ok okay yes ahead green backed
""")
PROHIBITIONS = listed("not nt never no cannot without unless only avoid forbidden prohibited until")
NEEDS_APPROVAL = listed("""
    approval approvals approved approves approve authorisation authorization authorised authorized
    permission consent sign signs signoff review reviewed confirmation confirms confirm
""")
# As the object of a ban, these narrow nothing.
ANY_OBJECT = listed("""
    anything anyone anybody everything change changes directly yourself human need needs require
    requires issue
""")
