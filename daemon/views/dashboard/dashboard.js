// Keeps the page in step with its server.
"use strict";

const SILENCE_MS = 6000;
const RETRY_MS = 1000;
const TONE_COLOURS = { good: "#0aa67a", asked: "#3584e4", warn: "#e69f00", alarm: "#e2543b" };
const OLD_TOKEN =
  "This address has an old token, so its buttons are off. Open the one that the dashboard printed.";

const token = () => new URLSearchParams(location.hash.slice(1)).get("token");
const authorised = () => ({ Authorization: `Bearer ${encodeURIComponent(token())}` });
const heldHtml = new Map();
const link = { tokenIsGood: false, lost: "", closed: false };
let control = { title: "Connecting", tone: "calm" };

function showControl() {
  const lost = link.closed ? "" : link.lost || control.lost;
  const [title, tone] = lost ? ["No news", "alarm"] : [control.title, control.tone];
  if (control.name) byId("name").textContent = control.name;
  Object.assign(byId("state"), { textContent: title }).dataset.tone = tone;
  document.title = [title, byId("name").textContent, "shotloop"].filter(Boolean).join(" · ");
  document.body.classList.toggle("lost", Boolean(lost));
  const closed = link.closed && "The dashboard has closed. This page keeps the result.";
  const stale = token() && link.heard && !link.tokenIsGood && OLD_TOKEN;
  byId("banner").textContent = lost || closed || stale || "";
  byId("banner").dataset.tone = closed ? "calm" : "alarm";
  byId("read-only").hidden = Boolean(token());
  const served = link.tokenIsGood && !lost && !link.closed;
  for (const button of document.querySelectorAll("button[name]")) {
    button.disabled = !served || !control.commands?.includes(button.name);
  }
  for (const button of document.querySelectorAll("[data-action$=-best]")) {
    button.disabled = !control.best;
  }
  for (const button of document.querySelectorAll("[data-action=report], [data-action=best-of]")) {
    button.disabled = !served || !control.readable || "busy" in button.dataset;
  }
  const dot = `<circle cx="8" cy="8" r="7" fill="${TONE_COLOURS[tone] ?? "#8a93a3"}"/>`;
  const icon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${dot}</svg>`;
  document.querySelector("link[rel=icon]").href = `data:image/svg+xml,${encodeURIComponent(icon)}`;
}

// The server escapes all text. A part waits while text in it is selected, but the headline never.
function showHtml(part, html) {
  const selection = getSelection();
  const held = part.id !== "headline" && !selection.isCollapsed && selection.containsNode(part, true);
  part.classList.toggle("held", held);
  heldHtml.delete(part);
  if (held) return heldHtml.set(part, html);
  const plots = [...part.querySelectorAll(".plot")];
  const chosen = [...part.querySelectorAll("select[data-chosen]")].map((s) => [s.id, s.value]);
  patch(part, element("template", { innerHTML: html }).content);
  plots.filter((plot) => !plot.isConnected).forEach((plot) => Plotly.purge(plot));
  for (const [id, value] of chosen) {
    const chooser = byId(id);
    if ([...(chooser?.options ?? [])].some((option) => option.value === value)) {
      Object.assign(chooser, { value }).dataset.chosen = "";
    }
  }
  showLevel();
}

// Changes only the nodes that differ, so that scrolling, focus, open folds and figures stay.
function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (!old) shown.append(child);
    else if (kindOf(old) !== kindOf(child)) old.replaceWith(child);
    else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== child.data) old.data = child.data;
    } else if (!old.matches(".plot")) {
      for (const name of new Set([...old.getAttributeNames(), ...child.getAttributeNames()])) {
        if (name === "open" || name === "disabled") continue;
        if (!child.hasAttribute(name)) old.removeAttribute(name);
        else old.setAttribute(name, child.getAttribute(name));
      }
      patch(old, child);
    }
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

const kindOf = (node) => [node.nodeName, node.id, node.dataset?.figure, node.dataset?.fold].join();

async function follow() {
  let cursor = "";
  for (;;) {
    let news;
    try {
      const signal = AbortSignal.timeout(SILENCE_MS);
      const reply = await fetch(`news?after=${cursor}`, { signal, headers: authorised() });
      news = await reply.json();
      const heard = new Date().toLocaleTimeString("en-GB");
      Object.assign(link, { tokenIsGood: reply.headers.get("X-Token") === "good", lost: "", heard });
    } catch {
      link.lost = `The dashboard does not answer. What you see is from ${link.heard ?? "earlier"}.`;
      cursor = "";
      showControl();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      continue;
    }
    cursor = news.cursor;
    const { control: latest = control, closed = link.closed, ...parts } = news.parts;
    if (latest.title !== control.title) byId("refusal").textContent = "";
    [control, link.closed] = [latest, closed];
    for (const [name, part] of Object.entries(parts)) {
      showHtml(byId(name), part.html);
      showFigures(part.figures ?? {});
    }
    showControl();
    if (closed) return;
  }
}

document.addEventListener("selectionchange", () => {
  for (const [part, html] of [...heldHtml]) showHtml(part, html);
  showControl();
});
addEventListener("change", ({ target }) => (target.dataset.chosen = ""), true);
addEventListener("hashchange", showControl);
showControl();
follow();
