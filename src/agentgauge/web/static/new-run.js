// The form that starts a run. The ticked boxes alone decide which tasks run; numbers and search set them.
"use strict";

const form = document.getElementById("new-run");
const [numbers, problem, search, everyShown, total, start] = ["numbers", "numbers-problem", "find", "all", "total", "start"].map(
  (id) => document.getElementById(id),
);
const boxes = all("[name=tasks]", form);
const ticked = (name) => all(`[name=${name}]:checked`, form).map((box) => box.value);
const shown = () => boxes.filter((box) => !box.parentElement.hidden);
let numbersPending = false;
let tickedByHand = boxes.some((box) => !box.checked);

function recount() {
  const trials = ticked("agents").length * ticked("tasks").length * form.repeat.value;
  total.value = trials.toLocaleString();
  start.disabled = !trials || numbersPending || !problem.hidden;
  const some = shown().some((box) => box.checked);
  everyShown.checked = some && shown().every((box) => box.checked);
  everyShown.indeterminate = some && !everyShown.checked;
}

// The server reads the numbers, so that they mean what they mean on the command line.
async function tickByNumber() {
  const asked = numbers.value;
  const query = new URLSearchParams({ suite: form.suite.value, select: asked.trim() });
  const reply = await api("GET", `/api/selection?${query}`).catch((error) => ({ problem: error.message }));
  if (asked !== numbers.value) return;
  const chosen = new Set(reply.tasks);
  if (!reply.problem) for (const box of boxes) box.checked = chosen.has(box.value);
  problem.hidden = !reply.problem;
  problem.textContent = reply.problem ?? "";
  numbersPending = false;
  recount();
}

function find() {
  const words = search.value.trim().toLowerCase();
  for (const box of boxes) {
    box.parentElement.hidden = !box.parentElement.textContent.toLowerCase().includes(words);
    // Until a choice is made, what is found is what runs. After that, a search only helps to find boxes.
    if (!tickedByHand) box.checked = !box.parentElement.hidden;
  }
}

form.addEventListener("input", ({ target }) => {
  if (target === form.suite) {
    const query = new URLSearchParams([["suite", target.value], ...ticked("agents").map((name) => ["agent", name])]);
    location.assign(`/new?${query}`);
  } else if (target === search) {
    find();
  } else if (target === numbers) {
    tickedByHand = numbersPending = true;
    clearTimeout(typing);
    typing = setTimeout(tickByNumber, 200);
  } else if (target === everyShown || target.name === "tasks") {
    if (target === everyShown) for (const box of shown()) box.checked = target.checked;
    [tickedByHand, numbersPending, numbers.value, problem.hidden] = [true, false, "", true];
  }
  recount();
});

// Enter in these two means "apply", and must not start a run that costs money.
for (const input of [numbers, search]) {
  input.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = (name) => form.elements[name].value.trim() || null;
  whileBusy(start, async () => {
    const { runs } = await api("POST", "/api/runs", {
      agents: ticked("agents"),
      suite: form.suite.value,
      tasks: boxes.every((box) => box.checked) ? [] : ticked("tasks"),
      judge: text("judge"),
      label: text("label"),
      repeat: +form.repeat.value,
      concurrency: +form.concurrency.value,
    });
    location.assign(runs.length === 1 ? `/runs/${runs[0]}` : "/");
  });
});

addEventListener("pageshow", recount);
