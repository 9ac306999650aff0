// The dashboard's buttons and dialogs: commands, downloads, and a shot's details.
"use strict";

let subject = {}; // the data of the button that opened the dialog
let shownShot = null;

// Throws the server's refusal, in words.
async function request(path, options = {}) {
  const reply = await fetch(path, { headers: authorised(), ...options }).catch(() => {
    throw new Error("the dashboard did not answer");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

function command(name, values = {}) {
  return request(`command/${name}`, { method: "POST", body: JSON.stringify(values) });
}

// Gives whether it worked. Backticks in a refusal mark a command or a key.
async function attempt(work, place = byId("refusal")) {
  place.textContent = "";
  try {
    await work();
    return true;
  } catch ({ message }) {
    const parts = `That did not work: ${message}`.split(/`([^`]+)`/);
    place.replaceChildren(...parts.map((part, i) => (i % 2 ? element("code", {}, part) : part)));
    return false;
  }
}

// A number, a list or a table, or else text, which the daemon will judge.
function parsed(text, choices = []) {
  if (choices.includes(text)) return text;
  const number = Number(text.replace("−", "-"));
  if (Number.isFinite(number)) return number;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function argumentsOf(form, button) {
  const values = { ...(subject.name && { name: subject.name }), ...JSON.parse(button.value || "{}") };
  for (const field of form.querySelectorAll("input, select")) {
    const text = field.type === "checkbox" ? (field.checked ? "true" : "") : field.value.trim();
    if (!text) continue;
    const value = parsed(text, JSON.parse(field.dataset.choices ?? subject.choices ?? "[]"));
    if (field.dataset.knob) values.values = { ...values.values, [field.dataset.knob]: value };
    else if (field.name !== "...") values[field.name] = value;
    else if (value?.constructor === Object) Object.assign(values, value);
    else throw new Error(`${text} is not a JSON object`);
  }
  if (subject.setting) values.setting = JSON.parse(subject.setting);
  if (button.name === "shoot") values.values ??= {};
  return button.name === "queue" ? { runs: [...control.queue, values] } : values;
}

function ask(name, about = {}, fields = {}) {
  const dialog = byId(`ask-${about.dialog ?? name}`);
  const form = dialog.querySelector("form");
  // Start and queue share a dialog, and Enter must press the button of the one that was chosen.
  for (const button of form.querySelectorAll("button[name]")) {
    button.hidden = button.name !== name;
    button.type = button.hidden ? "button" : "submit";
  }
  subject = { ...about };
  form.reset();
  form.querySelector(".banner").textContent = "";
  for (const [key, value] of Object.entries(fields)) form.elements[key].value = value;
  const shown = { ...about, units: about.units && `(${about.units})` };
  for (const place of form.querySelectorAll("[data-show]")) {
    place.textContent = shown[place.dataset.show];
  }
  form.querySelector("fieldset")?.replaceChildren(...knobFields());
  dialog.showModal();
}

function knobFields() {
  return [...document.querySelectorAll("#knobs button:first-child")].map(({ dataset }) => {
    const field = element("input", { name: `knob-${dataset.name}` });
    Object.assign(field.dataset, { knob: dataset.name, choices: dataset.choices });
    return element("label", {}, dataset.name + (dataset.units && ` (${dataset.units})`), field);
  });
}

async function download(button, path) {
  button.dataset.busy = "";
  showControl();
  await attempt(async () => {
    const reply = await request(`${path}?log=${encodeURIComponent(button.dataset.log ?? "")}`);
    save(await reply.blob(), decodeURIComponent(reply.headers.get("X-Name")));
  });
  delete button.dataset.busy;
  showControl();
}

async function imageOf(number, reading) {
  const figure = element("figure", {}, element("figcaption", { className: "note" }, reading));
  try {
    const reply = await request(`shot/${number}/image?reading=${encodeURIComponent(reading)}`);
    const src = URL.createObjectURL(await reply.blob());
    figure.append(element("img", { src, alt: reading, onload: () => URL.revokeObjectURL(src) }));
  } catch ({ message }) {
    figure.append(message);
  }
  return figure;
}

async function openShot(number) {
  const { details, figures, images } = await (await request(`shot/${number}`)).json();
  const plots = Object.keys(figures).map((name) => {
    const plot = element("div", { className: "plot medium" });
    plot.dataset.figure = name;
    return plot;
  });
  const pictures = await Promise.all(images.map((reading) => imageOf(number, reading)));
  shownShot = number;
  showShot(number, details, ...plots, ...pictures);
  showFigures(figures);
}

function selectShots(on) {
  const plot = document.querySelector("#cost .plot");
  byId("cost").classList.toggle("selecting", on);
  if (on) plot.dataset.drag = "select";
  else delete plot?.dataset.drag;
  drawSoon();
}

// The live best setting: the analysis below may be some shots behind.
bestText = () => JSON.stringify(control.best, null, 2);

Object.assign(actions, {
  ask: ({ name, dataset }) => ask(name, dataset),
  close: (button) => button.closest("dialog").close(),
  send: ({ name }) => attempt(() => command(name)),
  release: ({ dataset }) => attempt(() => command("release", { name: dataset.name })),
  unqueue: ({ dataset }) =>
    attempt(() => command("queue", { runs: control.queue.toSpliced(Number(dataset.index), 1) })),
  report: (button) => download(button, "report"),
  "best-of": (button) => download(button, "best"),
  "select-shots"() {
    if (touch.matches || !document.querySelector("#cost .plot")) return ask("discard");
    selectShots(true);
    byId("cost").scrollIntoView({ block: "center" });
  },
  "discard-shot"() {
    byId("shot").close();
    ask("discard", {}, { first: shownShot, last: shownShot });
  },
});

addEventListener("shot", ({ detail }) => attempt(() => openShot(detail)));
addEventListener("span", ({ detail: [left, right] }) => {
  const shots = latestFigures.get("cost").data.flatMap((trace) => (trace.meta?.shot ? trace.x : []));
  const first = Math.max(Math.ceil(left), Math.min(...shots));
  const last = Math.min(Math.floor(right), Math.max(...shots));
  selectShots(false);
  if (first <= last) ask("discard", {}, { first, last });
});
addEventListener("keydown", ({ key }) => key === "Escape" && selectShots(false));

addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  const send = () => command(button.name, argumentsOf(form, button));
  if (await attempt(send, form.querySelector(".banner"))) form.closest("dialog").close();
});

byId("earlier").addEventListener("toggle", async ({ target }) => {
  if (!target.open) return;
  await attempt(async () => {
    const html = await (await request("runs")).text();
    byId("runs").innerHTML = html;
  }, byId("runs"));
});

// Every form gets a place for a refusal, and a way out that has the focus where nothing is typed.
for (const menu of document.querySelectorAll("form menu")) {
  const autofocus = !menu.parentElement.querySelector("input, fieldset");
  const cancel = element("button", { type: "button", autofocus }, "Cancel");
  cancel.dataset.action = "close";
  menu.prepend(cancel);
  menu.before(element("p", { className: "banner", role: "alert" }));
}
