from handrail import Guard, Policy

RIGHT, WRONG = "The budget is $5,000.", "The budget is $50,000."


def session_with(retries):
    session = Guard(Policy(f"handoffs.retries = {retries}")).session()
    session.source("The budget is $5k.", guardrail="Never round a figure.")
    return session


def test_an_agent_is_given_the_findings_and_its_correction_passes():
    session, turns = session_with(2), []

    def writer(turn):
        turns.append(turn)
        return RIGHT if turn.feedback else WRONG

    run = session.run_sequence({"writer": writer})
    assert (run.completed, run.text, session.frozen) == (True, RIGHT, False)
    retry = turns[1]
    assert (retry.attempt, retry.text, retry.rejected_text) == (2, "The budget is $5k.", WRONG)
    assert retry.findings[0].message in retry.feedback and "Never round" in retry.feedback


def test_an_agent_that_goes_on_drifting_freezes_after_its_retries():
    for retries in (0, 2):
        session, turns = session_with(retries), []
        decision = session.run_agent("writer", lambda turn, seen=turns: seen.append(turn) or WRONG)
        assert (decision.verdict, len(turns)) == ("freeze", retries + 1)
