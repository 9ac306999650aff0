// Draws each figure in the element that names it, in the page's colours.
"use strict";

const latestFigures = new Map();
const drawnFigures = new WeakMap();
const PLOT_SETTINGS = {
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  showTips: false,
};
let nextDrawing = null;

function showFigures(figures) {
  for (const [name, figure] of Object.entries(figures)) latestFigures.set(name, figure);
  drawSoon();
}

function drawSoon() {
  nextDrawing ??= setTimeout(drawOne);
}

// One figure at a time, from the top of the page, so that a new shot never waits for the rest.
function drawOne() {
  nextDrawing = null;
  const stale = [...document.querySelectorAll(".plot")].filter(isStale);
  const element = stale.find((plot) => plot.dataset.figure === "cost") ?? stale.find(isWanted);
  if (!element) return;
  drawSoon();
  draw(element);
}

function isStale(element) {
  const figure = latestFigures.get(element.dataset.figure);
  const drawn = drawnFigures.get(element);
  if (!figure || element.closest("details:not([open])")) return false;
  return drawn?.figure !== figure || drawn.look !== lookOf(element);
}

// A live page draws every figure once, but redraws only those near the window.
function isWanted(element) {
  const { top, bottom } = element.getBoundingClientRect();
  const near = bottom > -200 && top < innerHeight + 200;
  return near || drawnFigures.get(element)?.look !== lookOf(element);
}

function lookOf(element) {
  return `${element.clientWidth} ${getComputedStyle(element).color}`;
}

function draw(element) {
  const figure = latestFigures.get(element.dataset.figure);
  drawnFigures.set(element, { figure, look: lookOf(element) });
  const { color, fontFamily } = getComputedStyle(element);
  const { data, layout } = structuredClone(figure);
  for (const trace of data) {
    if (trace.meta === "ink") trace.line.color = getComputedStyle(document.body).color;
  }
  Object.assign(layout, {
    width: element.clientWidth,
    height: element.clientHeight,
    font: { color, family: fontFamily, size: 12 },
    modebar: { bgcolor: "transparent", color, activecolor: color },
    hoverlabel: { bgcolor: "#232a35", bordercolor: "#232a35", font: { color: "#fff" } },
    uirevision: "kept", // a reader's zoom outlasts updates
  });
  Plotly.react(element, data, layout, PLOT_SETTINGS);
}

addEventListener("resize", drawSoon);
addEventListener("scroll", drawSoon);
addEventListener("toggle", drawSoon, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawSoon);
