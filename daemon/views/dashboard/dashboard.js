// Keeps the page in step with its server, and sends the buttons' commands.
"use strict";

const SILENCE_MS = 6000;
const RETRY_MS = 1000;
const STATE_COLOURS = { running: "#0aa67a", paused: "#e69f00", idle: "#8a93a3" };

const byId = (id) => document.getElementById(id);
const token = () => new URLSearchParams(location.hash.slice(1)).get("token");
const clock = () => new Date().toLocaleTimeString("en-GB");
const shownHtml = new Map();
let control = { state: "connecting", banner: "", buttons: [] };

function showControl() {
  const { name, state, banner, buttons, ended = false } = control;
  document.body.classList.toggle("ended", ended);
  if (name) byId("name").textContent = name;
  document.body.dataset.state = byId("state").textContent = state;
  document.title = [state, byId("name").textContent, "shotloop"].filter(Boolean).join(" · ");
  byId("banner").textContent = banner;
  byId("read-only").hidden = Boolean(token());
  for (const button of byId("buttons").querySelectorAll("button")) {
    button.disabled = !token() || !buttons.includes(button.name);
  }
  const dot = `<circle cx="8" cy="8" r="7" fill="${STATE_COLOURS[state] ?? "#e2543b"}"/>`;
  const icon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${dot}</svg>`;
  document.querySelector("link[rel=icon]").href = `data:image/svg+xml,${encodeURIComponent(icon)}`;
}

// The server escapes all text. Figures and open folds carry over from the markup before.
function showHtml(part, html) {
  if (shownHtml.get(part) === html) return;
  shownHtml.set(part, html);
  const all = (selector) => [...part.querySelectorAll(selector)];
  const plots = new Map(all(".plot").map((plot) => [plot.dataset.figure, plot]));
  const open = all("details[open]").map((fold) => fold.dataset.fold);
  part.innerHTML = html;
  for (const fold of all("details")) fold.open = open.includes(fold.dataset.fold);
  for (const place of all(".plot")) {
    place.replaceWith(plots.get(place.dataset.figure) ?? place);
    plots.delete(place.dataset.figure);
  }
  plots.forEach((plot) => Plotly.purge(plot));
}

async function follow() {
  let [cursor, heard] = ["", clock()];
  for (;;) {
    let news;
    try {
      const signal = AbortSignal.timeout(SILENCE_MS);
      news = await (await fetch(`news?after=${cursor}`, { signal })).json();
    } catch {
      const banner = `Disconnected: the dashboard does not answer. What you see is from ${heard}.`;
      [cursor, control] = ["", { state: "disconnected", banner, buttons: [] }];
      showControl();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      continue;
    }
    [cursor, heard] = [news.cursor, clock()];
    for (const [name, part] of Object.entries(news.parts)) {
      if (name === "control") {
        control = part;
        byId("refusal").textContent = "";
        showControl();
      } else {
        showHtml(byId(name), part.html);
        showFigures(part.figures ?? {});
      }
    }
  }
}

async function send(command) {
  let refusal = "";
  try {
    const headers = { Authorization: `Bearer ${token()}` };
    const reply = await fetch(`command/${command}`, { method: "POST", headers });
    if (!reply.ok) refusal = await reply.text();
  } catch {
    refusal = "the dashboard did not answer";
  }
  byId("refusal").textContent = refusal && `Could not ${command.replaceAll("-", " ")}: ${refusal}`;
}

addEventListener("click", ({ target }) => {
  if (target.dataset.dialog) byId(target.dataset.dialog).showModal();
  if (target.dataset.command) send(target.dataset.command);
});
addEventListener("hashchange", showControl);
showControl();
follow();
