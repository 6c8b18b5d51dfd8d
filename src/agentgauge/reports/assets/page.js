// What report.html and the console share: the theme, local times, links into closed parts, and printing.
"use strict";

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A sandboxed frame, such as a CI server's artifact viewer, has no storage.
function remembered(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name);
  } catch {
    return null;
  }
}

if (remembered("theme")) root.dataset.theme = remembered("theme");

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  remembered("theme", root.dataset.theme);
}

function localiseTimes(within) {
  const long = new Intl.DateTimeFormat(root.lang, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
  for (const time of all("[data-at]:not([data-short])", within)) {
    time.textContent = (time.dataset.before ?? "") + long.format(time.dataset.at * 1000) + (time.dataset.after ?? "");
  }
  // A label on an axis shows the first of day, minute and second that tells it from the one before.
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const formats = [{ month: "short", day: "numeric" }, clock, { ...clock, second: "2-digit" }];
  let before = [];
  for (const label of all("[data-short]", within)) {
    const texts = formats.map((format) => new Intl.DateTimeFormat(root.lang, format).format(label.dataset.at * 1000));
    label.textContent = texts.find((text, index) => text !== before[index]) ?? "";
    before = texts;
  }
}

// In a report, an address such as #trials?task=x filters the list.
function filterTrials(wanted) {
  const form = document.querySelector("[data-trial-filter]");
  const search = (wanted.search ?? "").toLowerCase();
  const shown = all(".trial").filter((trial) => {
    const line = trial.firstElementChild;
    const why = line.querySelector("small");
    const has = {
      standing: trial.dataset.standing,
      task: line.querySelector("b").textContent,
      repeat: line.querySelector("i").textContent.match(/\d+/)[0],
      failure: why?.dataset.failure,
      cause: why?.lastElementChild.textContent,
    };
    trial.hidden =
      Object.keys(has).some((key) => wanted[key] && wanted[key] !== has[key]) ||
      !line.textContent.toLowerCase().includes(search);
    return !trial.hidden;
  });
  if (shown.length === 1) shown[0].open = true;
  document.querySelector("[data-no-match]").hidden = shown.length > 0;
  form.querySelector("[type=reset]").hidden = !Object.values(wanted).some(Boolean);
}

function followAddress() {
  const [id, query] = location.hash.slice(1).split("?");
  const target = document.getElementById(id);
  const form = document.querySelector("[data-trial-filter]");
  if (form && query) {
    const wanted = Object.fromEntries(new URLSearchParams(query));
    form.standing.value = wanted.standing ?? "";
    form.search.value = "";
    filterTrials(wanted);
  }
  for (let box = target; box; box = box.parentElement) if (box.tagName === "DETAILS") box.open = true;
  target?.scrollIntoView();
}

addEventListener("hashchange", followAddress);

addEventListener("click", (event) => {
  if (event.target.closest("[data-theme-switch]")) switchTheme();
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

// Paper cannot be clicked, so the causes and the first failures are opened for it.
addEventListener("beforeprint", () => {
  const failures = all("details.trial:not([data-standing=pass], [hidden])").slice(0, 50);
  const closed = [...all("details.more"), ...failures].filter((box) => !box.open);
  const mark = (printing) =>
    closed.forEach((box) => {
      box.open = printing;
      box.classList.toggle("brief", printing);
    });
  mark(true);
  addEventListener("afterprint", () => mark(false), { once: true });
});

addEventListener("DOMContentLoaded", () => {
  localiseTimes(document);
  const form = document.querySelector("[data-trial-filter]");
  form?.addEventListener("input", () => filterTrials(Object.fromEntries(new FormData(form))));
  form?.addEventListener("submit", (event) => event.preventDefault());
  form?.addEventListener("reset", () => {
    location.hash = "trials";
    filterTrials({});
  });
  if (location.hash) followAddress();
});
