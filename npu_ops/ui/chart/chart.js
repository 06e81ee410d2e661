// Streamlit calls this with each new figure of a chart.
// No top-level await: Safari fails on one when several charts import the module at once.
const loaded = import(location.origin + "/plotly.js");

export default ({parentElement, data, setStateValue}) => {
  const chart = (parentElement.chart ??= mount(parentElement));
  chart.send = (point) => setStateValue("sent", {id: Math.random(), ...point});
  chart.spec = new TextDecoder().decode(data);
  draw(chart);
  return () => {
    chart.watcher.disconnect();
    if (chart.drawn) Plotly.purge(chart.plot);
  };
};

function mount(parent) {
  const plot = Object.assign(document.createElement("div"), {className: "npu-chart"});
  const chart = {plot, watcher: new ResizeObserver(() => draw(chart))};
  parent.append(plot);
  chart.watcher.observe(plot);
  return chart;
}

// Where only the paths of shapes have changed, as after most clicks, only those are drawn again.
async function draw(chart) {
  await loaded;
  const {plot, spec} = chart, width = plot.clientWidth, before = chart.drawn;
  if (!width || (spec === before?.spec && width === before.width)) return;
  const rest = spec.replaceAll(/"path":"[^"]*"/g, "");
  const {data, layout, clickable} = JSON.parse(spec);
  chart.drawn = {spec, width, rest, clickable};
  if (rest === before?.rest && width === before.width) {
    Plotly.react(plot, plot.data, {...plot.layout, shapes: layout.shapes});
    return;
  }
  Plotly.react(plot, data, {...layout, width}, {displayModeBar: false});
  if (before) return;
  plot.on("plotly_click", ({points}) => {
    const {x, y, customdata} = points.at(-1);
    if (!chart.drawn.clickable) return;
    chart.send({x, y, customdata});
    plot.classList.add("npu-clicked"); // the hover label would hide what the click selects
  });
  plot.onpointermove = () => plot.classList.remove("npu-clicked");
}
