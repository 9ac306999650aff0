// Draws each figure in the element that names it, in the page's colours.
"use strict";

const byId = (id) => document.getElementById(id);
const latestFigures = new Map();
const drawnFigures = new WeakMap();
const touch = matchMedia("(pointer: coarse), (max-width: 700px)");
let nextDrawing = null;
let dragged = null;

function showFigures(figures) {
  for (const [name, figure] of Object.entries(figures)) latestFigures.set(name, figure);
  drawSoon();
}

function drawSoon() {
  nextDrawing ??= setTimeout(drawOne);
}

function staleFigures() {
  return [...document.querySelectorAll(".plot")].filter((element) => {
    const figure = latestFigures.get(element.dataset.figure);
    const drawn = drawnFigures.get(element);
    if (!figure || element === dragged || !element.checkVisibility()) return false;
    return drawn?.figure !== figure || drawn.look !== lookOf(element, figure);
  });
}

// One figure at a time, from the top of the page, so that a new shot never waits for the rest.
function drawOne() {
  nextDrawing = null;
  const stale = staleFigures();
  const element = stale.find((plot) => plot.dataset.figure === "cost") ?? stale.find(isWanted);
  if (!element) return;
  drawSoon();
  draw(element);
}

// A live page draws every figure once, but redraws only those near the window.
function isWanted(element) {
  const { top, bottom } = element.getBoundingClientRect();
  const near = bottom > -200 && top < innerHeight + 200;
  const figure = latestFigures.get(element.dataset.figure);
  return near || drawnFigures.get(element)?.look !== lookOf(element, figure);
}

// All that a drawing depends on, beside its figure.
function lookOf(element, { data, layout }) {
  const level = data.some((trace) => trace.meta?.level) && byId("level")?.value;
  const columns = layout.meta?.columns && [byId("across").value, byId("up").value];
  const { color } = getComputedStyle(element);
  return [element.clientWidth, color, touch.matches, element.dataset.drag, level, columns].join();
}

function draw(element) {
  const figure = latestFigures.get(element.dataset.figure);
  const isNew = !drawnFigures.has(element);
  drawnFigures.set(element, { figure, look: lookOf(element, figure) });
  const { color, fontFamily } = getComputedStyle(element);
  const { data, layout } = structuredClone(figure);
  for (const trace of data) {
    if (trace.meta?.level) trace.visible = trace.meta.level === byId("level")?.value;
  }
  if (layout.meta?.columns) chooseColumns(data, layout);
  Object.assign(layout, {
    width: element.clientWidth,
    height: element.clientHeight,
    font: { color, family: fontFamily, size: 12 },
    // Not transparent, so that a saved image has the background that its colours are for.
    paper_bgcolor: getComputedStyle(element.closest(".card, dialog")).backgroundColor,
    modebar: { bgcolor: "transparent", color, activecolor: color, orientation: "v" },
    hoverlabel: { bgcolor: "#232a35", bordercolor: "#232a35", font: { color: "#fff" } },
    // On a phone a swipe must scroll the page.
    dragmode: element.dataset.drag ?? (touch.matches ? false : "zoom"),
    selectdirection: "h",
  });
  layout.uirevision ??= "kept"; // a reader's zoom outlasts updates
  Plotly.react(element, data, layout, {
    displaylogo: false,
    displayModeBar: touch.matches ? false : "hover",
    modeBarButtons: [["toImage", "resetScale2d"]],
    showTips: false,
  });
  if (isNew) listenTo(element);
}

function chooseColumns(data, layout) {
  layout.shapes = [];
  for (const [axis, chooser] of [["x", byId("across")], ["y", byId("up")]]) {
    const column = layout.meta.columns.find(({ name }) => name === chooser.value);
    if (!column) continue;
    for (const trace of data) trace[axis] = column[trace.meta.column] ?? [];
    layout[`${axis}axis`].title.text = column.title;
    layout.shapes.push(...(column[`${axis}limits`] ?? []));
  }
  layout.uirevision = byId("across").value + byId("up").value;
}

// The page hears of a click on a shot or a point of the front, and of a span of shots that was dragged out.
function listenTo(element) {
  const tell = (name, detail) => dispatchEvent(new CustomEvent(name, { detail }));
  element.on("plotly_click", ({ points: [point] }) => {
    if (point.data.meta?.shot) tell("shot", point[point.data.meta.shot]);
    if (point.data.meta?.point) tell("point", point.customdata);
  });
  element.on("plotly_selected", (selection) => selection?.range && tell("span", selection.range.x));
}

// A printer gives no time to redraw, so the page first takes the paper's width and colours.
let foldsOpenedToPrint = [];
addEventListener("beforeprint", () => {
  document.documentElement.classList.add("printing");
  foldsOpenedToPrint = [...document.querySelectorAll("details:not([open], [data-fold=slices], [data-fold=readings])")];
  for (const fold of foldsOpenedToPrint) fold.open = true;
  staleFigures().forEach(draw);
});
addEventListener("afterprint", () => {
  document.documentElement.classList.remove("printing");
  for (const fold of foldsOpenedToPrint) fold.open = false;
  drawSoon();
});

// A redrawing would end a drag.
addEventListener("pointerdown", ({ target }) => (dragged = target.closest?.(".plot")), true);
for (const name of ["pointerup", "pointercancel"]) {
  addEventListener(name, () => setTimeout(() => ((dragged = null), drawSoon())), true);
}
for (const name of ["resize", "scroll", "toggle", "change"]) addEventListener(name, drawSoon, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawSoon);
