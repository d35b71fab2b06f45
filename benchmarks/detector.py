"""Measures the detector, and prints the tables of docs/detector.md.

    python -m benchmarks.detector [runs] [accuracy] [speed] [scaling] [--data FOLDER]

Accuracy goes through the fold under the empty policy, as `handrail eval` does. The public sets are
read from FOLDER/runs and FOLDER/drift, and left out if they are not there.
Times are CPU time.
"""

import argparse
import random
import re
import time
import zlib
from pathlib import Path
from statistics import fmean, median

from msgspec.structs import replace

from benchmarks.drift.hostile import HOSTILE
from benchmarks.worker.workload import texts
from handrail.analysis import Corpus
from handrail.analysis.evaluation.datasets import is_held_out, read_pairs, read_runs
from handrail.analysis.evaluation.reports import report, runs_report
from handrail.analysis.evaluation.runs import PlantedError
from handrail.analysis.evaluation.scoring import Scorer
from handrail.core.detector_rules import RULES
from handrail.core.documents import Context, Document, Kind
from handrail.core.policy import Policy

ROOT = Path(__file__).parent.parent
PUBLIC = ("summedits", "bump", "ragtruth_summary", "equate")
ROUNDS = 7
SIZES = (10_000, 100_000)
SESSIONS = 100
FIRST = Context(parents=(0,), evidence=1)


def table(*rows):
    header, *body = ("| " + " | ".join(row) + " |" for row in rows)
    print(header, "|---" * len(rows[0]) + "|", *body, "", sep="\n", flush=True)


def held_out(pairs):
    """The half whose errors no rule was written for. Pairs with one source stay together."""
    return [pair for pair in pairs if zlib.crc32(pair.source.encode()) % 2]


def with_task(run):
    """The sets name no tasks. An airline task is known by its customer, others by the opening."""
    said = " ".join(f"{message.text} {message.tool_calls}" for message in run.messages[1:])
    customer = run.set.startswith("airline") and re.search(r"\b[a-z]+_[a-z]+_\d{4}\b", said)
    opening = next((m.text for m in run.messages if m.role == "user"), run.messages[0].text)
    return replace(run, task=customer[0] if customer else opening)


def with_changed_year(run):
    """The sets plant no years, so the first that the agent writes is moved on by one."""
    for at, message in enumerate(run.messages):
        year = re.search(r"(?<![\w-])20[12]\d\b", message.text)
        if year and message.role == "assistant" and run.is_good:
            before = message.text[: year.start()]
            edit = (at, before + year[0], before + str(int(year[0]) + 1))
            return replace(run, planted=[*run.planted, PlantedError("year_changed", at, edit)])
    return run


def runs(folder):
    paths = sorted(folder.glob("runs/*.jsonl"))
    recorded = [with_changed_year(with_task(run)) for path in paths for run in read_runs(path)]
    if not recorded:
        print(f"No runs in {folder}, so none are measured.\n")
        return
    scorer = Scorer(Policy(""))
    parts = [
        runs_report([scorer.try_run(run) for run in recorded if is_held_out(run) == side])
        for side in (True, False)
    ]
    rows = [("Measure", "Held out", "Tuning")]
    rows.append(("Good runs stopped", *[rate(part.overall.good_runs_stopped) for part in parts]))
    for name in parts[0].sets:
        rows.append((f"... in {name}", *[rate(p.sets[name].good_runs_stopped) for p in parts]))
    for kind in parts[0].overall.planted_caught:
        rows.append((f"`{kind}` caught", *[rate(p.overall.planted_caught[kind]) for p in parts]))
    table(*rows)


def accuracy(folder):
    folder /= "drift"
    names = [name for name in (*PUBLIC, "handoffs") if (folder / f"{name}.jsonl").exists()]
    if not names:
        print(f"No pairs in {folder}, so accuracy is not measured.\n")
        return
    scorer = Scorer(Policy(""))
    rows = [
        ("Set", "Held out: caught", "blocked", "balanced", "All: caught", "blocked", "balanced")
    ]
    public = ([], [])
    for name in names:
        pairs = read_pairs(folder / f"{name}.jsonl")
        trials = {pair.id: scorer.try_pair(pair) for pair in pairs}
        row = [name]
        for chosen, scores in zip((held_out(pairs), pairs), public, strict=True):
            score = report([trials[pair.id] for pair in chosen]).overall
            row += [rate(score.drift_caught), rate(score.faithful_blocked)]
            row.append(f"{score.balanced_accuracy:.1f}")
            scores += [score] * (name in PUBLIC)
        rows.append(row if name in PUBLIC else [name, "", "", "", *row[4:]])
    if public[0]:
        means = [f"{fmean(score.balanced_accuracy for score in part):.1f}" for part in public]
        rows.append(("Mean, public sets", "", "", means[0], "", "", means[1]))
        held, whole = map(numeric, public)
        rows.append(("Drift marked `numeric`", held, "", "", whole, "", ""))
    table(*rows)


def rate(found):
    return f"{found.percent:.0f}% ({found.count}/{found.of})"


def numeric(scores):
    count = sum(score.numeric_drift_caught.count for score in scores)
    of = sum(score.numeric_drift_caught.of for score in scores)
    return f"{100 * count / of:.0f}% ({count}/{of})"


def session(source, *handoffs):
    """A corpus that has read the source and passed these handoffs."""
    corpus = Corpus()
    corpus.add(Document("source", Kind.SOURCE, "source", source))
    for text in handoffs:
        check(corpus, text)
    return corpus


def check(corpus, text, context=FIRST):
    return corpus.check(Document("handoff", Kind.HANDOFF, "writer", text), context)


def seconds(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def each_us(cases, prepare):
    """The CPU that one check takes, on a corpus that `prepare` makes for each case."""

    def run(prepared):
        for corpus, text in prepared:
            check(corpus, text)

    rounds = [seconds(run, [prepare(*case) for case in cases]) for _ in range(ROUNDS)]
    return f"{median(rounds) / len(cases) * 1e6:,.0f} µs"


def speed(folder):
    folder /= "drift"
    rng = random.Random(1)
    cases = [texts(rng, 1000) for _ in range(SESSIONS)]

    def reordered(text):
        sentences = text.removesuffix(".").split(". ")
        return ". ".join(rng.sample(sentences, len(sentences))) + "."

    running = {
        "quotes its evidence": lambda given, said: (
            session(given, "It is 1 of 2."),
            reordered(given),
        ),
        "rewords every sentence": lambda given, said: (session(given, "It is 1 of 2."), said),
    }
    rows = [("Check", "CPU")]
    rows += [(f"A 1 KB handoff that {how}", each_us(cases, make)) for how, make in running.items()]
    articles = [
        (pair.source, pair.handoff)
        for name in PUBLIC
        if (folder / f"{name}.jsonl").exists()
        for pair in read_pairs(folder / f"{name}.jsonl")
        if 3_500 <= len(pair.source) <= 4_500
    ]
    if articles:
        cost = each_us(articles, lambda given, said: (session(given), said))
        rows.append((f"A new 4 KB source and its summary ({len(articles)} public pairs)", cost))
    table(*rows)


def stages(count):
    """A session in which every stage adds a source and restates it."""
    corpus, evidence, rng = Corpus(), 0, random.Random(2)
    for stage in range(count):
        given, said = texts(rng, 1000)
        number = corpus.add(Document(f"source-{stage}", Kind.SOURCE, "source", given))
        evidence |= 1 << number
        check(corpus, said, Context(parents=(number,), evidence=evidence))
        corpus.add(Document("handoff", Kind.HANDOFF, "writer", said))


def read_and_check(given, said):
    check(session(given), said, QUIET)


def scaling(_folder):
    rows = [("Source and handoff", *[f"{size:,} characters" for size in SIZES], "Ratio")]
    for name, write in HOSTILE.items():
        costs = []
        for size in SIZES:
            given, said = (write(random.Random(seed), size) for seed in (1, 2))
            costs.append(seconds(read_and_check, given, said))
        rows.append(compared(name, *costs))
    costs = [seconds(stages, count) for count in (100, 1000)]
    rows.append(compared("100 and 1,000 stages of 1 KB", *costs))
    table(*rows)


def compared(name, small, large):
    return name, f"{small * 1e3:,.0f} ms", f"{large * 1e3:,.0f} ms", f"{large / small:.1f}"


PARTS = {"runs": runs, "accuracy": accuracy, "speed": speed, "scaling": scaling}
# Twenty grave findings end a check early. With none, every sentence is judged.
QUIET = Context(parents=(0,), evidence=1, severities=dict.fromkeys(RULES, "low"))

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=[*PARTS, []], default=[])
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](options.data)
