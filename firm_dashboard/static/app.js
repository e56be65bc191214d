// Live refresh, the theme, and confirmations. Every page works without it.
"use strict";

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function stored(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(`firm.${name}`, value);
    return localStorage.getItem(`firm.${name}`);
  } catch {
    return value ?? null; // storage is turned off
  }
}

if (stored("theme")) root.dataset.theme = stored("theme");

let isLive = stored("live") !== "no";
let isPressing = false;

function isInUse(region) {
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && region.contains(selection.anchorNode);
  return isPressing || hasSelection || region.querySelector("input:checked") !== null;
}

// What the operator has opened, scrolled to or focused stays so.
function replace(region, fresh) {
  const identity = (one) => one.getAttribute("aria-label") ?? one.getAttribute("href") ?? one.outerHTML;
  const focusable = "a, button, input, summary, [tabindex]";
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const twin = focused && all(focusable, fresh).find((one) => identity(one) === identity(focused));
  if (focused && !twin) return;
  for (const details of all("details[id]", region)) {
    const next = all("details[id]", fresh).find((one) => one.id === details.id);
    if (next) next.open = details.open;
  }
  const scrollers = ".scroll, .tabs, pre";
  const offsets = all(scrollers, region).map((one) => [one.scrollLeft, one.scrollTop]);
  region.replaceChildren(...fresh.childNodes);
  all(scrollers, region).forEach((one, place) => one.scrollTo(...(offsets[place] ?? [0, 0])));
  twin?.focus({ preventScroll: true });
  showSelection();
}

async function refresh() {
  let problem = "";
  try {
    const response = await fetch(location.href, { headers: { "firm-refresh": "1" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) {
      document.body.toggleAttribute("data-pending", page.body.hasAttribute("data-pending"));
      for (const region of all("[data-live]")) {
        const fresh = page.getElementById(region.id);
        if (fresh && !isInUse(region)) replace(region, fresh);
      }
    } else {
      const reason = page.querySelector("#content .notice")?.textContent;
      problem = reason ?? (response.status === 401 ? "Reload, and sign in again." : "");
      problem = `This page is out of date. ${problem}`;
    }
  } catch {
    problem = "This page is out of date, as the dashboard does not answer.";
  }
  const notice = document.getElementById("offline");
  if (notice.textContent !== problem) notice.textContent = problem;
  notice.hidden = !problem;
}

async function keepFresh() {
  while (document.querySelector("[data-live]")) {
    const isPending = document.body.hasAttribute("data-pending");
    await new Promise((resolve) => setTimeout(resolve, isPending ? 400 : 2000));
    if ((isLive || isPending) && !document.hidden) await refresh();
  }
}

function showSelection() {
  const isNone = !document.querySelector("input[name=id]:checked");
  for (const button of all("[data-needs-selection]")) button.disabled = isNone;
}

addEventListener("DOMContentLoaded", () => {
  const [live, theme] = ["live", "theme"].map((id) => document.getElementById(id));
  if (!live) return;
  live.hidden = theme.hidden = false;
  live.ariaPressed = isLive;
  live.onclick = () => stored("live", (live.ariaPressed = isLive = !isLive) ? "yes" : "no");
  theme.onclick = () => {
    const byDefault = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = stored("theme", (root.dataset.theme ?? byDefault) === "dark" ? "light" : "dark");
  };
  for (const current of all("[aria-current]")) current.parentElement.scrollLeft = current.offsetLeft - 100;
  showSelection();
  keepFresh();
});

addEventListener("pointerdown", () => (isPressing = true));
for (const name of ["pointerup", "pointercancel", "blur"]) {
  addEventListener(name, () => (isPressing = false));
}

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) for (const box of all("input[name=id]", target.form)) box.checked = target.checked;
  showSelection();
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});
