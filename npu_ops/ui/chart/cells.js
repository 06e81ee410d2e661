// A heatmap with a `theme.palette`, and its text, under the axes that plotly has drawn without it.
// It looks as plotly would draw it, but its elements are kept and only what differs is changed.
function drawCells(plot, trace) {
  const layer = plot.querySelector(".npu-cell-layer") ?? plot.appendChild(newLayer());
  const {z = [], text = [], colorscale, textfont, xgap, ygap} = trace ?? {};
  const {xaxis, yaxis, font} = plot._fullLayout;
  const across = spans(xaxis, z[0]?.length, xgap), down = spans(yaxis, z.length, ygap);

  const paths = [];
  z.forEach((kinds, row) => kinds.forEach((kind, column) => {
    const [[left, right], [top, bottom]] = [across[column], down[row]];
    paths[kind] = `${paths[kind] ?? ""}M${left},${top}H${right}V${bottom}H${left}z`;
  }));
  const fills = paths.flatMap((d, kind) => ({d, fill: colorscale[2 * kind][1]}));
  // In a dark theme, black gaps between pale cells would drown the lines that are drawn over them.
  const opaque = fills.filter(({fill}) => xgap === 1 && fill.startsWith("#"));
  const gaps = {d: opaque.map(({d}) => d).join(""), fill: "none", style: "stroke: #fffb; stroke-width: 2"};
  fill(layer.firstChild, "path", [gaps, ...fills]);

  const lines = text.flatMap((texts, row) => texts.flatMap((words, column) =>
    words ? words.split("<br>").map((words, at, {length}) => ({words, row, column, at, length})) : []));
  const most = (count) => Math.max(...lines.map(count)), room = ([[start, stop]]) => stop - start;
  let size = textfont?.size;
  if (size === "auto" && lines.length) {
    const wide = room(across) / (LETTER * most((line) => line.words.length));
    size = Math.floor(Math.min(font.size, wide, room(down) / (LINE * most((line) => line.length))));
  }
  Object.assign(layer.lastChild.style, {font: `${size}px ${font.family}`, fill: textfont?.color});
  const middle = ([start, stop]) => (start + stop) / 2;
  fill(layer.lastChild, "text", lines.map(({words, row, column, at, length}) => ({
    words,
    x: middle(across[column]),
    y: middle(down[row]) + size * (BASELINE + LINE * (at - (length - 1) / 2)),
  })));
}

const LETTER = 0.56, LINE = 1.3, BASELINE = 0.35; // as shares of the font's size

function newLayer() {
  const layer = svg("svg");
  layer.classList.add("npu-cell-layer");
  layer.append(svg("g"), svg("g"));
  return layer;
}

const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

// The whole pixels at which each cell starts and stops.
function spans(axis, length, gap) {
  return Array.from({length}, (_, cell) => {
    const ends = [cell - 0.5, cell + 0.5].map((at) => Math.round(axis._offset + axis.l2p(at)));
    return [Math.min(...ends) + Math.floor(gap / 2), Math.max(...ends) - Math.ceil(gap / 2)];
  });
}

// One child for each item, with its words and its other values as attributes.
function fill(group, tag, items) {
  while (group.children.length > items.length) group.lastChild.remove();
  const children = [...group.children];
  items.forEach(({words = "", ...attributes}, at) => {
    const child = children[at] ?? group.appendChild(svg(tag));
    (child.firstChild ?? child.appendChild(new Text())).data = words;
    for (const [name, value] of Object.entries(attributes))
      if (child.getAttribute(name) !== `${value}`) child.setAttribute(name, value);
  });
}
