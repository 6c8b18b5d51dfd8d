// The form that labels a trial. A label is saved at once, with the note as it then stands.
"use strict";

const labelForm = document.getElementById("label");
const reviewed = document.getElementById("reviewed");
const chosenLabel = () => labelForm.querySelector("[aria-pressed=true]")?.value;
// One after another, so that the last key pressed is the one that counts.
let saving = Promise.resolve();
// A key that is pressed while the next trial loads must not act on this one.
let leaving = false;

// The trials that Review has left in this tab, so that Back leads to the one that was seen last.
const trailName = `trail ${location.pathname}`;
const trail = JSON.parse(sessionStorage.getItem(trailName) ?? "[]");
if (reviewed && trail.at(-1) === reviewed.dataset.address) trail.pop();

function leave(address, { back = false } = {}) {
  if (reviewed && !back) trail.push(reviewed.dataset.address);
  sessionStorage.setItem(trailName, JSON.stringify(trail.slice(-200)));
  location.assign(address);
}

// Only a label can hold a note, so until there is one the browser keeps it.
const draftName = `note ${labelForm?.dataset.address}`;

function keepDraft() {
  const draft = chosenLabel() ? "" : labelForm.note.value;
  if (draft) localStorage.setItem(draftName, draft);
  else localStorage.removeItem(draftName);
  const status = labelForm.querySelector("[role=status]");
  status.textContent = draft && status.dataset.unsaved;
}

async function saveLabel(label, then) {
  const status = labelForm.querySelector("[role=status]");
  await api(label ? "PUT" : "DELETE", labelForm.dataset.address, label ? { label, note: labelForm.note.value } : undefined);
  for (const button of all("[aria-pressed]", labelForm)) button.ariaPressed = button.value === label;
  labelForm.querySelector("button[value='']").hidden = !label;
  keepDraft();
  if (label) status.textContent = status.dataset.saved;
  if (then) leave(then);
  else await refresh();
}

function queue(work, { leaves }) {
  if (leaving) return;
  leaving = leaves;
  complain("");
  saving = saving.then(work).catch((error) => {
    leaving = false;
    complain(error.message);
  });
}

labelForm?.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const then = button?.value && labelForm.dataset.then;
  if (button) queue(() => saveLabel(button.value, then), { leaves: Boolean(then) });
});

labelForm?.note.addEventListener("input", keepDraft);
labelForm?.note.addEventListener("change", () => {
  if (chosenLabel()) queue(() => chosenLabel() && saveLabel(chosenLabel()), { leaves: false });
});

// Enter and Escape hand the keys back to the page.
labelForm?.addEventListener("submit", (event) => event.preventDefault());
labelForm?.note.addEventListener("keydown", (event) => {
  if (["Enter", "Escape"].includes(event.key) && !event.isComposing) event.target.blur();
});

// The links that have a key wait until the note is saved.
for (const link of all("a[data-key]")) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const back = link.id === "back";
    queue(() => leave((back && trail.pop()) || link.href, { back }), { leaves: true });
  });
}

if (trail.length) document.getElementById("back")?.removeAttribute("hidden");
if (labelForm && !chosenLabel()) {
  labelForm.note.value = remembered(draftName) ?? "";
  keepDraft();
}
// The address names the trial on show, so that the browser's Back and a reload find it again.
if (reviewed) history.replaceState(null, "", reviewed.dataset.address + location.hash);
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});
