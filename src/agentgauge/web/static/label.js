// The form that labels a trial. A label is saved at once, with the note as it then stands.
"use strict";

const labelForm = document.getElementById("label");
const chosenLabel = () => labelForm.querySelector("[aria-pressed=true]")?.value;
// One after another, so that the last key pressed is the one that counts.
let saving = Promise.resolve();
let leaving = false;

async function saveLabel(label, then) {
  const status = labelForm.querySelector("[role=status]");
  await api(label ? "PUT" : "DELETE", labelForm.dataset.address, label ? { label, note: labelForm.note.value } : undefined);
  for (const button of all("[aria-pressed]", labelForm)) button.ariaPressed = button.value === label;
  labelForm.querySelector("[value='']").hidden = !label;
  status.textContent = label ? status.dataset.saved : "";
  if (then) location.assign(then);
  else await refresh();
}

function queueLabel(label, then) {
  // A key that is pressed while the next trial loads is meant for that trial, not for this one.
  if (leaving) return;
  leaving = Boolean(then);
  complain("");
  saving = saving.then(() => saveLabel(label(), then)).catch((error) => {
    leaving = false;
    complain(error.message);
  });
}

labelForm?.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) queueLabel(() => button.value, button.value && labelForm.dataset.then);
});

labelForm?.note.addEventListener("change", () => {
  const status = labelForm.querySelector("[role=status]");
  if (chosenLabel()) queueLabel(chosenLabel);
  else status.textContent = labelForm.note.value && status.dataset.unsaved;
});

// Enter and Escape hand the keys back to the page.
labelForm?.addEventListener("submit", (event) => event.preventDefault());
labelForm?.note.addEventListener("keydown", (event) => {
  if (["Enter", "Escape"].includes(event.key) && !event.isComposing) event.target.blur();
});

// The address names the trial on show, so that Back and a reload find it again.
const reviewed = document.getElementById("reviewed");
if (reviewed) history.replaceState(null, "", reviewed.dataset.address + location.hash);
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});
