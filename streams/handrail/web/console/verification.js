// Whether a session's stored chain verifies. The tick stands only while the server confirms the
// very entries on the screen, and never without a word on what was not checked.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { badge, faultText, sentence } from "./parts.js";
import { counted } from "./words.js";

const AT_MOST_EVERY_MILLISECONDS = 5000;
const remedy = () => [
  " Do not rely on what this session shows. Run ",
  h("code", "handrail verify"),
  " for the full report, and restore the ledger from a backup.",
];

const alarm = (...text) => h("p.note.danger", { role: "alert" }, text);
const failure = (...cause) => [
  badge("danger", "Verification failed"),
  alarm("The ledger does not verify. ", cause, remedy()),
];
const unverified = (note) => [badge("warning", "Not verified"), note];

function passed({ entries, signed, checkpoint, unchecked }, session) {
  const all = counted(Math.max(entries, session.entries), "entry", "entries");
  const extent = entries < session.entries ? `${entries.toLocaleString("en")} of ${all}` : all;
  return [
    h("span.verified-mark", `Hash chain verified · ${extent}`),
    h(
      "p.not-checked",
      signed > 0 && [
        `A checkpoint covers ${counted(signed, "entry", "entries")} (`,
        checkpoint,
        "). ",
      ],
      unchecked.map((what) => [h("strong", "Not checked: "), what, ". "]),
    ),
  ];
}

/** The mark beside the title, and the note under it. */
function described({ session, error, lost }, outcome) {
  if (error?.status === 404)
    return failure("The server no longer has this session. This page shows what it had before.");
  if (error?.status === 409) return failure(sentence(error.message));
  if (error) return unverified();
  if (session.damage) {
    const placed = outcome?.faults?.find(({ seq }) => seq === session.damage.seq);
    return failure(sentence(faultText(placed ?? session.damage)));
  }
  if (lost)
    return failure(
      `This page has seen ${counted(lost, "entry", "entries")}, and the server no longer has them all.`,
    );
  if (!outcome) return [h("span.muted", "Verifying…")];
  if (outcome instanceof Error) return unverified(h("p.note.warning", sentence(outcome.message)));
  if (outcome.ok) return passed(outcome, session);
  const own = outcome.faults.find(({ session_id }) => session_id);
  if (own) return failure(sentence(faultText(own)));
  return unverified(
    h(
      "p.note.warning",
      "No fault was found in this session’s own entries, but some could be missing. ",
      sentence(faultText(outcome.faults[0])),
    ),
  );
}

/** Verifying reads the whole session afresh, so a busy one is not verified after every entry. */
export function verification(live, signal) {
  const [mark, note] = [h("span"), h("div")];
  let [outcome, wanted, running, round, drawn] = [null, false, false, 0, null];

  function draw() {
    const [nextMark, nextNote] = described(live, outcome);
    fill(mark, nextMark);
    // An alert that is drawn again is read out again.
    if (nextNote?.textContent !== drawn) fill(note, nextNote);
    drawn = nextNote?.textContent;
  }

  async function run() {
    running = true;
    while (wanted && !signal.aborted) {
      wanted = false;
      const [asked, { session_id }] = [round, live.session];
      const answer = await get("verification", { session_id }, signal).catch((error) => error);
      if (asked === round) outcome = answer;
      wanted ||= answer instanceof Error && !live.error;
      draw();
      await new Promise((resolve) => setTimeout(resolve, AT_MOST_EVERY_MILLISECONDS));
    }
    running = false;
  }

  live.addEventListener("change", () => {
    if (!live.session) return;
    if (live.error || !live.session.after) [outcome, round] = [null, round + 1];
    wanted = !live.error;
    draw();
    if (!running) run();
  });
  return { mark, note };
}
