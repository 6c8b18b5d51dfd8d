// The form that starts a run, a gate or a replay. The ticked boxes alone decide which tasks run; numbers and search set them.
"use strict";

const byId = (id) => document.getElementById(id);
const form = byId("new-run");
const [numbers, problem, search, everyShown, total, start] = ["numbers", "numbers-problem", "find", "all", "total", "start"].map(byId);
const boxes = () => all("[name=tasks]", form);
const ticked = (name) => all(`[name=${name}]:checked`, form).map((box) => box.value);
const models = () => [...new Set(form.model.value.split(/[,，\s]+/).filter(Boolean))];
const shown = () => boxes().filter((box) => !box.parentElement.hidden);
// The suite is read from the list on show, so that no other suite can start.
const listedSuite = () => byId("picks").dataset.suite;
// A suite too large for boxes has only a count of the tasks that the numbers choose.
const unlisted = () => byId("picks").dataset.unlisted;
// For each field that the server has yet to answer, the latest question. Nothing starts meanwhile.
const pending = new Map();
let starting = false;
let tickedByHand = ticked("tasks").length < byId("picks").dataset.count;

function recount() {
  const mode = form.mode.value;
  const runs = ticked("agents").length * (models().length || 1);
  const trials = runs * (unlisted() ?? ticked("tasks").length) * form.repeat.value;
  for (const part of all("[data-modes]")) part.hidden = part.disabled = !part.dataset.modes.includes(mode);
  // A gate may leave the choice to the server, which picks as `--baseline results/AGENT` does.
  form.baseline.required = mode === "replay";
  if (!form.baseline.value) form.baseline.selectedIndex = mode === "replay" ? 0 : 1;
  total.value = (mode === "gate" ? "≈ " : "") + trials.toLocaleString();
  search.hidden = everyShown.parentElement.hidden = Boolean(unlisted());
  byId("one-only").hidden = mode !== "gate" || runs < 2;
  start.textContent = form.querySelector("[name=mode]:checked").dataset.action;
  start.disabled = starting || !trials || pending.size > 0 || !problem.hidden || !byId("one-only").hidden;
  const visible = shown();
  const some = visible.some((box) => box.checked);
  everyShown.checked = some && visible.every((box) => box.checked);
  everyShown.indeterminate = some && !everyShown.checked;
}

// Asks once typing pauses, and applies the answer unless the field has changed since.
function askServer(field, ask, apply) {
  const question = Symbol();
  const current = () => pending.get(field) === question;
  pending.set(field, question);
  setTimeout(async () => {
    if (!current()) return;
    const answer = await ask().catch((error) => complain(error.message));
    if (!current()) return;
    pending.delete(field);
    apply(answer);
    recount();
  }, 200);
}

const query = (values) => new URLSearchParams({ suite: listedSuite(), ...values });

// The server reads the numbers, so that they mean what they mean on the command line.
function tickByNumber() {
  const ask = () => api("GET", `/api/selection?${query({ select: numbers.value.trim() })}`).catch((error) => ({ problem: error.message }));
  askServer(numbers, ask, (reply) => {
    const chosen = new Set(reply.tasks);
    if (!reply.problem) for (const box of boxes()) box.checked = chosen.has(box.value);
    if (!reply.problem && unlisted()) byId("picks").dataset.unlisted = chosen.size;
    problem.hidden = !reply.problem;
    problem.textContent = reply.problem ?? "";
  });
}

function find() {
  askServer(search, () => api("GET", `/api/tasks?${query({ search: search.value })}`), (tasks = []) => {
    const found = new Set(tasks.map((task) => task.id));
    for (const box of boxes()) {
      box.parentElement.hidden = !found.has(box.value);
      // Until a choice is made, what is found is what runs. After that, a search only helps to find boxes.
      if (!tickedByHand) box.checked = found.has(box.value);
    }
  });
}

// Only what belongs to the suite is replaced, so the other fields keep their values.
function changeSuite() {
  const address = `/new?${new URLSearchParams({ suite: form.suite.value })}`;
  askServer(form.suite, () => fetchPage(address), (page) => {
    if (page) {
      const userModel = form.user_model.value;
      for (const id of ["picks", "baseline", "user-model"]) byId(id).replaceWith(page.getElementById(id));
      form.user_model.value = userModel;
      pending.clear();
      [tickedByHand, numbers.value, search.value, problem.hidden] = [false, "", "", true];
      history.replaceState(null, "", address);
    }
    form.suite.value = listedSuite();
  });
}

const isOtherRun = () => !["", new URL(location).searchParams.get("baseline")].includes(form.baseline.value);

form.addEventListener("input", ({ target }) => {
  if (target === form.suite) {
    changeSuite();
  } else if (["baseline", "mode"].includes(target.name) && form.mode.value === "replay" && isOtherRun()) {
    // A replay is free only with the settings of its recording.
    location.assign(`/new?${new URLSearchParams({ mode: "replay", baseline: form.baseline.value })}`);
  } else if (target === search) {
    find();
  } else if (target === numbers) {
    tickedByHand = true;
    tickByNumber();
  } else if (target === everyShown || target.name === "tasks") {
    if (target === everyShown) for (const box of shown()) box.checked = target.checked;
    pending.delete(numbers);
    [tickedByHand, numbers.value, problem.hidden] = [true, "", true];
  }
  recount();
});

// Enter in these two means "apply", and must not start a run that costs money.
for (const input of [numbers, search]) {
  input.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
}

function gateRequest() {
  const limits = all("[data-limit]").filter((input) => input.value).map((input) => [input.name, +input.value]);
  const switches = ["quick", "replay", "allow_uncompared"].map((name) => [name, form.elements[name].checked]);
  return { baseline: form.baseline.value || null, ...Object.fromEntries([...limits, ...switches]) };
}

function request() {
  const given = new FormData(form);
  const text = (name) => given.get(name)?.trim() || null;
  const chosen = ticked("tasks").length === +byId("picks").dataset.count ? [] : ticked("tasks");
  return {
    agents: ticked("agents"),
    suite: listedSuite(),
    tasks: unlisted() ? [numbers.value.trim()].filter(Boolean) : chosen,
    model: models(),
    judge: text("judge"),
    user_model: text("user_model"),
    label: text("label"),
    repeat: +form.repeat.value,
    concurrency: +form.concurrency.value,
    budget_usd: +form.budget_usd.value || null,
    replay: form.mode.value === "replay" ? text("baseline") : null,
    like: text("like"),
    offline: given.has("offline"),
    inject: given.has("inject"),
    gate: form.mode.value === "gate" ? gateRequest() : null,
  };
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (start.disabled) return;
  // It stays set until the page has gone, or a second click would pay for a second run.
  starting = true;
  complain("");
  recount();
  try {
    const { runs } = await api("POST", "/api/runs", request());
    if (runs.length > 1) keepTicks(runs);
    location.assign(runs.length === 1 ? `/runs/${runs[0]}` : "/");
  } catch (error) {
    starting = false;
    complain(error.message);
    recount();
  }
});

// The history entry keeps what was entered, for Back from another page such as Judges.
const isBox = (field) => ["checkbox", "radio"].includes(field.type);
const fieldName = (field) => (field.name || field.id) + (isBox(field) ? `=${field.value}` : "");
const keptFields = () => all("input, select", form).filter((field) => ![form.suite, search].includes(field));

function keepEntries() {
  const entries = keptFields().map((field) => [fieldName(field), isBox(field) ? field.checked : field.value]);
  history.replaceState({ entries }, "");
}

addEventListener("click", ({ target }) => target.closest("a") && keepEntries());
form.addEventListener("change", keepEntries);

addEventListener("pageshow", () => {
  const entries = new Map(history.state?.entries);
  for (const field of keptFields().filter((each) => entries.has(fieldName(each)))) {
    field[isBox(field) ? "checked" : "value"] = entries.get(fieldName(field));
  }
  if (entries.size && unlisted() && numbers.value) tickByNumber();
  tickedByHand ||= ticked("tasks").length < boxes().length;
  starting = false;
  form.suite.value = listedSuite();
  recount();
});
