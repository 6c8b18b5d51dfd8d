"""How often the answer checks, with no judge, disagree with labels, and how often they say unclear.

    python -m benchmarks.answers [CHECKOUTS] [--half tuning|held-out|both] [--list SET]

CHECKOUTS is a folder with checkouts of these repositories on GitHub, under their own names: ehsk/OpenQA-eval,
TIGER-AI-Lab/MMLU-Pro, QwenLM/Qwen2.5-Math and openai/grade-school-math. Without it, only the small model's
answers in benchmarks/data are graded. Each set is written as a table and read as `--suite` would read it.
"""

import argparse
import asyncio
import csv
import hashlib
import json
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

from agentgauge.model.errors import InvalidFileError
from agentgauge.model.evidence import Evidence
from agentgauge.model.trial import TrialArtifacts
from agentgauge.scoring.outcome import Outcome
from agentgauge.tasks.questions.in_place import load_rows

MMLU_PRO_MODELS = [
    "DeepSeek-Coder-V2",
    "Llama-2-13b-hf",
    "Meta-Llama-3_1-8B-Instruct",
    "Mistral-7B-Instruct-v0.2",
    "Qwen1.5-7B-Chat",
    "gemini-1.5-flash-002",
]
MMLU_PRO_SHARE = 6  # one question in so many


def json_lines(path):
    return map(json.loads, path.read_text(encoding="utf-8").splitlines())


def half_of(question):
    """The rules were written on one half. The other was first graded when they were done."""
    return "held-out" if hashlib.sha256(f"27{question}".encode()).digest()[0] % 2 else "tuning"


# Each set yields a row of the table, an answer, and whether its label calls it right.


def small_model(half):
    for entry in json_lines(Path(__file__).parent / f"data/small_model_{half}.jsonl"):
        yield {"question": entry["question"], "expected": entry["key"]}, entry["answer"], entry["right"]


def open_qa(checkouts):
    """People's labels of answers to Natural Questions. They also accept answers that no key lists."""
    data = checkouts / "OpenQA-eval/data"
    entries = json_lines(data / "model_outputs/NQ301_text-davinci-003_zeroshot.jsonl")
    keys = {entry["question"]: entry["answer"] for entry in entries}
    with (data / "NQ301_human.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if (question := row["Question"]) in keys and row["Acceptable?"] in ("Yes", "No"):
                cells = {"question": question, "expected": keys[question]}
                yield cells, row["Model answer"], row["Acceptable?"] == "Yes"


def mmlu_pro(checkouts):
    """The labels are those of its own pattern for "the answer is (X)"."""
    for model in MMLU_PRO_MODELS:
        with zipfile.ZipFile(
            checkouts / f"MMLU-Pro/eval_results/model_outputs_{model}_5shots.zip"
        ) as archive:
            entries = json.loads(archive.read(archive.namelist()[0]))
        for entry in entries:
            if isinstance(entry, dict) and entry["question_id"] % MMLU_PRO_SHARE == 0:
                cells = {
                    "question": entry["question"],
                    "options": entry["options"],
                    "expected": entry["answer"],
                }
                answer = entry.get("generated_text") or entry.get("model_outputs") or ""
                yield cells, answer, entry["pred"] == entry["answer"]


def qwen_math(checkouts):
    for entry in json_lines(
        checkouts / "Qwen2.5-Math/evaluation/data/eval_rm_maj_example/math_cot_100.jsonl"
    ):
        for answer, right in zip(entry["code"], entry["score"], strict=True):
            yield {"question": entry["question"], "expected": entry["answer"]}, answer, right


def gsm8k(checkouts):
    for entry in json_lines(
        checkouts / "grade-school-math/grade_school_math/data/example_model_solutions.jsonl"
    ):
        cells = {"question": entry["question"], "expected": entry["ground_truth"].rpartition("A: ")[2]}
        yield cells, entry["175b_verification"]["solution"], entry["175b_verification"]["is_correct"]


def gsm8k_undeclared(checkouts):
    """The same solutions without their last line, which declares the answer."""
    for cells, answer, right in gsm8k(checkouts):
        yield cells, answer.rpartition("\nA: ")[0] or answer, right


SETS = [small_model, open_qa, mmlu_pro, qwen_math, gsm8k, gsm8k_undeclared]


def entries_of(read, checkouts, halves):
    """The small model's halves are files of their own."""
    if read is small_model:
        return [entry for half in halves for entry in small_model(half)]
    return [entry for entry in read(checkouts) if half_of(entry[0]["question"]) in halves]


def tasks_of(rows):
    """By position. Rows that the table's reader refuses have none."""
    numbered = dict(enumerate(rows))
    with tempfile.TemporaryDirectory() as folder:
        while True:
            path, order = Path(folder, "rows.jsonl"), list(numbered)
            path.write_text("".join(json.dumps({"id": f"r{n}", **numbered[n]}) + "\n" for n in order))
            try:
                return {int(task.id[1:]): task for task in load_rows(path)[0]}
            except InvalidFileError as error:
                for problem in error.problems:
                    numbered.pop(order[problem.line - 1], None)


def kind_of(task):
    entries = [check.value if check.type == "answer_any" else [{"type": check.type}] for check in task.checks]
    kinds = {entry["type"].removeprefix("answer_") for entry in entries[0]}
    return "text" if "text" in kinds else "values"


async def measure(name, entries, listing):
    tasks, counts = tasks_of(cells for cells, _, _ in entries), defaultdict(Counter)
    started = time.process_time()
    for number, task in tasks.items():
        cells, answer, right = entries[number]
        outcome = await Outcome().evaluate(Evidence(task, [], TrialArtifacts(answers=[answer]), None))
        passed = outcome.score == 1
        standing = "agrees" if passed == right else "false pass" if passed else "false fail"
        if outcome.doubt == "unclear":
            standing = "unclear"
        elif outcome.doubt and right:
            standing = "false fail on wording"
        counts[kind_of(task)][standing] += 1
        if listing and standing != "agrees":
            shown = [standing, right, cells["question"][-120:], cells["expected"], answer[-300:]]
            print(kind_of(task), *map(repr, shown), outcome.checks[0].detail, sep=" | ")
    each = (time.process_time() - started) / len(tasks) * 1000
    for kind, count in sorted(counts.items(), reverse=True):
        total, unclear = count.total(), count["unclear"]
        wrong = total - unclear - count["agrees"]
        kinds = ", ".join(f"{n} {standing}" for standing, n in sorted(count.items()) if "false" in standing)
        print(
            f"{name}, {kind}: {total:,} answers, {unclear:,} unclear ({unclear / total:.1%}); "
            f"of the rest {wrong} disagree ({wrong / (total - unclear):.2%}{'; ' + kinds if kinds else ''})"
        )
    print(f"  {len(entries) - len(tasks)} refused for their key; {each:.1f} CPU ms an answer")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="?")
    parser.add_argument("--half", choices=["tuning", "held-out", "both"], default="held-out")
    parser.add_argument("--list", metavar="SET", help="only this set, with what is unclear or disagrees")
    options = parser.parse_args()
    halves = ["tuning", "held-out"] if options.half == "both" else [options.half]
    for read in SETS if options.checkouts else [small_model]:
        if options.list in (None, read.__name__):
            entries = entries_of(read, options.checkouts, halves)
            asyncio.run(measure(read.__name__, entries, options.list))


if __name__ == "__main__":
    main()
