// What a reader can do in the report and in the dashboard alike.
"use strict";

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

// `details` is what shot_details.py makes.
function showShot(number, details, ...more) {
  const [facts, ...groups] = details.shots[number] ?? ["This report holds only the shots drawn."];
  const parts = Object.entries(details.groups).flatMap(([title, names], group) => {
    if (!names.length || !groups[group]) return [];
    const pairs = names.map((name, index) =>
      element("p", {}, element("span", { className: "note" }, name), groups[group][index]),
    );
    return [element("h3", {}, title), element("div", { className: "pairs" }, ...pairs)];
  });
  showDialog(`Shot ${number}`, facts, ...parts, ...more);
}

function showDialog(title, facts, ...parts) {
  const top = [element("h2", {}, title), element("p", {}, facts)];
  byId("shot-details").querySelectorAll(".plot").forEach(Plotly.purge);
  byId("shot-details").replaceChildren(...top, ...parts);
  byId("shot").showModal();
  byId("shot").scrollTop = 0;
}

function showLevel() {
  for (const cell of document.querySelectorAll("[data-level]")) {
    cell.hidden = cell.dataset.level !== byId("level").value;
  }
}

function save(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

let bestText = () => byId("best-values").textContent;

// What the buttons do, by their `data-action`. The dashboard adds its own.
const actions = {
  async "copy-best"(button) {
    await navigator.clipboard.writeText(bestText());
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy the best values"), 1500);
  },
  "save-best": () => save(new Blob([bestText(), "\n"]), "best.json"),
  "show-point"({ dataset }) {
    const lines = Object.entries(JSON.parse(dataset.setting)).map(
      (pair) => `  ${pair.map((part) => JSON.stringify(part)).join(": ")}`,
    );
    const values = element("pre", {}, `{\n${lines.join(",\n")}\n}`);
    showDialog(`Point ${dataset.point}`, "In the experiment file's units.", values);
  },
};

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  if (button) actions[button.dataset.action](button);
});
addEventListener("change", showLevel);
addEventListener("point", ({ detail }) => {
  const row = byId(`point-${detail}`).closest("tr");
  row.querySelector("button")?.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
});
