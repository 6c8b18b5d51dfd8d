"""One task folder for each row of a table of questions and expected answers."""

from collections.abc import Iterator

from agentgauge.importers.drafts import TaskDraft
from agentgauge.tasks.questions.reader import QuestionTable


def question_drafts(table: QuestionTable) -> Iterator[TaskDraft]:
    lines: dict[str, int] = {}
    for number, question in enumerate(table, 1):
        answer = question.reference_answer
        files = {f"fixtures/{path}": content for path, content in question.files.items()}
        draft = TaskDraft(
            id=question.id or f"row-{number}",
            prompt=question.prompt,
            checks=question.entries,
            keys={"title": question.title, "tags": list(question.tags), "attachments": list(question.files)},
            source=table.path,
            files=files if answer is None else files | {"solution/answer.txt": f"{answer}\n".encode()},
        )
        if (first := lines.setdefault(draft.folder_name.casefold(), question.line)) != question.line:
            table.reject(question.line, f"the id {draft.id!r} would share a folder with that of line {first}")
        yield draft
