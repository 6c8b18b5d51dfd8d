// Keeps pages current, and sends changes to the JSON API. The server renders everything.
"use strict";

// The cookie only reads. Changes need the key, kept where no other port of this host can see it.
{
  const address = new URL(location);
  if (address.searchParams.has("token") && document.currentScript.hasAttribute("data-holds-key")) {
    remembered("key", address.searchParams.get("token"));
  }
  address.searchParams.delete("token");
  address.searchParams.delete("lang");
  history.replaceState(history.state, "", address);
}

const toast = () => document.querySelector(".toast");

function complain(message) {
  toast().hidden = !message;
  toast().firstElementChild.textContent = message;
}

async function reach(address, options) {
  try {
    return await fetch(address, options);
  } catch {
    throw new Error(toast().dataset.offline);
  }
}

async function api(method, address, body) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${remembered("key") ?? ""}` };
  const response = await reach(address, { method, headers, body: body && JSON.stringify(body) });
  const reply = await response.json().catch(() => null);
  if (!response.ok) throw new Error(reply?.detail ?? response.statusText);
  return reply;
}

async function whileBusy(button, work) {
  button.disabled = true;
  complain("");
  try {
    await work();
  } catch (error) {
    complain(error.message);
  } finally {
    button.disabled = false;
  }
}

async function fetchPage(address) {
  const response = await reach(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error((page.querySelector(".empty pre") ?? page.querySelector("title"))?.textContent);
  localiseTimes(page);
  return page;
}

// What each region last held as the server sent it, so that one which has not changed is left alone.
const served = new Map();
let latestRequest = 0;
let nextRefresh;
let pointerIsDown = false;

function replaceRegion(region, fresh) {
  const html = fresh.outerHTML;
  if (served.get(region.id) === html) return;
  // An outcome shows outside its region too.
  if (region.dataset.outcome !== fresh.dataset.outcome) return location.reload();
  served.set(region.id, html);
  const focused = region.contains(document.activeElement) && document.activeElement;
  const same = (old) => (old.id ? document.getElementById(old.id) : all("a", fresh).find((a) => a.href === old.href));
  const kept = all("details[id][open]", region);
  region.replaceWith(fresh);
  for (const old of kept) same(old)?.toggleAttribute("open", true);
  if (focused) same(focused)?.focus({ preventScroll: true });
}

async function refresh({ asked = true } = {}) {
  const request = ++latestRequest;
  const started = performance.now();
  clearTimeout(nextRefresh);
  try {
    const page = asked || !document.hidden ? await fetchPage(location) : null;
    if (request !== latestRequest) return;
    // Never pull text from under someone who is selecting or clicking it.
    if (page && (asked || (!pointerIsDown && getSelection().isCollapsed))) {
      for (const region of all("[data-region]")) {
        const fresh = page.getElementById(region.id);
        if (fresh && region.isConnected) replaceRegion(region, fresh);
      }
      showPicked();
      offerResume();
    }
    if (toast().firstElementChild.textContent === toast().dataset.offline) complain("");
  } catch (error) {
    complain(error.message);
  }
  planRefresh(performance.now() - started);
}

function planRefresh(lastTook = 0) {
  const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
  clearTimeout(nextRefresh);
  // A huge run is polled less often, which leaves the machine to the run itself.
  if (seconds) nextRefresh = setTimeout(() => refresh({ asked: false }), Math.max(seconds * 1000, lastTook * 5));
}

let typing;
function filter(form) {
  const address = new URL(location);
  for (const name of ["page", "like"]) address.searchParams.delete(name);
  for (const [name, value] of new FormData(form)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
  clearTimeout(typing);
  typing = setTimeout(refresh, 120);
}

// The runs ticked on Runs last as long as the tab, whatever is searched, paged or opened meanwhile.
const keptTicks = () => JSON.parse(sessionStorage.getItem("ticked") ?? "[]");

function keepTicks(ids) {
  sessionStorage.setItem("ticked", JSON.stringify(ids));
  showPicked();
}

function showPicked() {
  const keeping = document.querySelector("[data-keeps-ticks]");
  const ids = keeping ? keptTicks() : all("#picked :checked");
  if (keeping) for (const box of all("[name=run]", keeping)) box.checked = ids.includes(box.value);
  for (const button of all("[data-needs-two]")) button.disabled = ids.length < 2;
  for (const button of all("#untick")) [button.hidden, button.lastElementChild.value] = [!ids.length, ids.length];
}

// Resume shows once the server has planned it, by the command line's own rules. Else the reason shows.
async function offerResume() {
  const button = document.querySelector("#resume:not([data-checked])");
  if (!button) return;
  const refusal = document.getElementById("not-resumable");
  button.dataset.checked = "";
  try {
    await api("POST", `${button.dataset.post}?check_only=true`);
    for (const part of all("#resume, #budget")) part.hidden = false;
  } catch (error) {
    [refusal.textContent, refusal.hidden] = [`${refusal.dataset.lead} ${error.message}`, false];
  }
}

async function loadRest(placeholder) {
  while (placeholder) {
    const page = await fetchPage(placeholder.dataset.rest);
    const next = page.querySelector("[data-rest]");
    const wanted = location.hash && page.getElementById(location.hash.slice(1));
    placeholder.replaceWith(...page.body.children);
    // Arriving after the page has loaded, the step is not yet the address's target.
    if (wanted) location.replace(location.hash);
    placeholder = next;
  }
}

async function act(button) {
  const { post, confirm: question } = button.dataset;
  if (question && !confirm(question)) return;
  const budget = button.dataset.budget && document.querySelector(button.dataset.budget)?.value;
  const address = new URL(post ?? button.dataset.delete, location);
  if (budget) address.searchParams.set("budget_usd", budget);
  await whileBusy(button, async () => {
    const reply = await api(post ? "POST" : "DELETE", address);
    if ("opensRun" in button.dataset) location.assign(`/runs/${reply.runs[0]}`);
    else await refresh();
  });
}

addEventListener("click", async (event) => {
  const on = (selector) => event.target.closest(selector);
  for (const menu of all(".menu[open]")) if (!menu.firstElementChild.contains(event.target)) menu.open = false;
  if (on("[data-dismiss]")) complain("");
  if (on("#untick")) keepTicks([]);
  if (on("[data-post], [data-delete]")) await act(on("button"));
  if (on("[data-language]")) {
    const address = new URL(location);
    address.searchParams.set("lang", on("a").dataset.language);
    on("a").href = address;
  }
  if (on("[data-swap]") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const card = on("a").dataset.swap === "top" && on(".card");
    history.replaceState(null, "", on("a").href);
    await refresh();
    if (card) card.scrollIntoView();
  }
});

addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-filter]")) filter(target.form);
  if (target.dataset.kind) document.querySelector(".trace").classList.toggle(`no-${target.dataset.kind}`, !target.checked);
  if (target.form?.matches("[data-keeps-ticks]")) {
    const others = keptTicks().filter((id) => id !== target.value);
    keepTicks(target.checked ? [...others, target.value] : others);
  }
  showPicked();
});

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.matches("[data-filter], [data-keeps-ticks], #judge")) event.preventDefault();
  if (form.matches("[data-keeps-ticks]")) location.assign(`/compare?${new URLSearchParams(keptTicks().map((id) => ["run", id]))}`);
  // People paste the whole link as often as the key.
  if (form.matches("#unlock")) form.token.value = form.token.value.match(/token=([\w-]+)/)?.[1] ?? form.token.value.trim();
  if (!form.matches("#judge")) return;
  const { name, ...judge } = Object.fromEntries([...new FormData(form)].map(([key, text]) => [key, text.trim() || null]));
  await whileBusy(form.querySelector("button"), async () => {
    await api("PUT", `/api/judges/${encodeURIComponent(name ?? "")}?overwrite=${form.dataset.overwrite}`, judge);
    location.assign("/judges");
  });
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    complain("");
    for (const menu of all(".menu[open]")) menu.open = false;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select")) return;
  const control = all("[data-key]:not([hidden])").find((each) => each.dataset.key === event.key?.toLowerCase());
  // A key that is held down must not label trial after trial.
  if (!control || event.repeat) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});

addEventListener("pointerdown", (event) => (pointerIsDown = event.button === 0 && !event.target.closest("select")));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pointerIsDown = false));
addEventListener("pageshow", showPicked);

addEventListener("DOMContentLoaded", () => {
  for (const region of all("[data-region]")) served.set(region.id, region.outerHTML);
  for (const placeholder of all("[data-rest]")) loadRest(placeholder).catch((error) => complain(error.message));
  offerResume();
  planRefresh();
});
