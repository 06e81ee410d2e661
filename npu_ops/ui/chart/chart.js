// Plotly takes some 20 ms to draw even a small figure, so a chart asks it for as little as it can.
// No top-level await: Safari fails on one when several charts import the module at once.
const loaded = import(location.origin + "/plotly.js");
const KEPT = 12;
const away = new Map(); // charts that have left the page, as with a closed tab; the oldest first

// Streamlit calls this with each new figure of a chart.
export default ({parentElement, data, setStateValue}) => {
  const spec = JSON.parse(new TextDecoder().decode(data));
  const chart = (parentElement.chart ??= mount(parentElement, spec.key));
  chart.send = (point) => setStateValue("sent", {id: Math.random(), ...point});
  chart.spec = spec;
  draw(chart);
  // It also cleans up after a call that a newer one has overtaken, while the chart is still there.
  return () => parentElement.isConnected || !parentElement.contains(chart.plot) || putAway(chart);
};

function mount(parent, key) {
  const chart = away.get(key) ?? create();
  away.delete(key);
  parent.append(chart.plot);
  chart.watcher.observe(chart.plot);
  return chart;
}

function putAway(chart) {
  chart.watcher.disconnect();
  chart.plot.remove();
  chart.plot.classList.add("npu-unhovered");
  away.set(chart.spec.key, chart);
  if (away.size > KEPT) away.delete(away.keys().next().value);
}

function create() {
  const plot = Object.assign(document.createElement("div"), {className: "npu-chart"});
  const chart = {plot, watcher: new ResizeObserver(() => draw(chart))};
  plot.onpointermove = plot.onpointerdown = () => {
    plot.classList.remove("npu-unhovered");
    if (chart.hasOldHovers) draw(chart, true);
  };
  return chart;
}

// Most clicks change only a figure's cells, outlines, title and hover texts. We draw the cells,
// plotly moves the next two without drawing the rest, and the last wait until they could be seen.
async function draw(chart, hovered = chart.plot.matches(":hover:not(.npu-unhovered)")) {
  await loaded;
  const {plot, spec, drawn} = chart, width = plot.clientWidth;
  if (width <= spec.layout.margin.l + spec.layout.margin.r) return; // until it is given room
  const {title, shapes, ...layout} = spec.layout;
  const cells = spec.data.find((trace) => trace.meta === "cells");
  const data = spec.data.map((trace) => (trace === cells ? {visible: false} : trace));
  const unhovered = data.map(({hovertext, ...trace}) => trace);
  const now = {
    rest: JSON.stringify([unhovered, layout, width, shapes?.map(({path, ...shape}) => shape)]),
    marks: JSON.stringify({title, shapes}),
    hovers: JSON.stringify(data.map((trace) => trace.hovertext)),
    cells: JSON.stringify([cells]),
  };
  const whole = now.rest !== drawn?.rest || (hovered && now.hovers !== drawn.hovers);
  chart.drawn = {...now, hovers: whole ? now.hovers : drawn.hovers};
  chart.hasOldHovers = chart.drawn.hovers !== now.hovers;
  if (whole) { // plotly writes into what it is given
    const figure = structuredClone({data, layout: {...spec.layout, width}});
    Plotly.react(plot, {...figure, config: {displayModeBar: false}});
  } else if (now.marks !== drawn.marks) {
    Plotly.react(plot, plot.data, {...plot.layout, ...JSON.parse(now.marks)});
  }
  if (whole || now.cells !== drawn.cells) drawCells(plot, cells);
  if (drawn) return;
  plot.on("plotly_click", ({points}) => {
    const {x, y, customdata} = points.at(-1);
    if (!chart.spec.clickable) return;
    chart.send({x, y, customdata});
    plot.classList.add("npu-unhovered"); // the hover label would hide what the click selects
  });
}
