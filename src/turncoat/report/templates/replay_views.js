// The map and the timeline of one episode. Each is drawn once, and returns a function that shows
// a step. Names reach the page through `textContent` alone.

const TRAIL_STEPS = 8;

function draw(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  parent.append(node);
  return node;
}

const lengthOf = (episode) => episode.returns.length - 1;
const brief = (value) => Number(value.toPrecision(3)).toLocaleString("en").replace("-", "−");

function firstHits(episode) {
  const steps = new Map();
  for (const [step, agent] of episode.hits) if (!steps.has(agent)) steps.set(agent, step);
  return steps;
}

function drawGround(svg, { bounds: [left, bottom, right, top], walls }) {
  draw(svg, "rect", { class: "ground", x: left, y: -top, width: right - left, height: top - bottom });
  if (!walls.length) return;
  const width = (right - left) / walls[0].length;
  const height = (top - bottom) / walls.length;
  const runs = walls.flatMap((cells, row) =>
    [...cells.matchAll(/1+/g)].map((run) => {
      const span = run[0].length * width;
      return `M${left + run.index * width} ${-bottom - row * height}h${span}v${-height}h${-span}z`;
    }),
  );
  draw(svg, "path", { class: "walls", d: runs.join("") });
}

// An entity is drawn with a radius of 100, and scaled into place.
function drawEntity(svg, side) {
  const group = draw(svg, "g");
  const title = draw(group, "title");
  draw(group, "path", { class: "mark", d: "M0-220L220 0L0 220L-220 0z" });
  const [shape, size] = side === 1 ? ["rect", { x: -80, y: -80, width: 160, height: 160 }] : ["circle", { r: 92 }];
  draw(group, shape, { class: `side-${side}`, ...size });
  const health = draw(group, shape, { class: "health", pathLength: 100, display: side === 2 ? "none" : "inline", ...size });
  return { group, title, health, label: draw(group, "text") };
}

// Agents and opponents carry their number, after their kind's initial if that tells them apart.
// A thing carries its level, as in "food 3".
function badges(data, frame) {
  const initial = (entity) => data.kinds[entity[5]].slice(0, 1).toUpperCase();
  return frame.map((entity) => {
    if (entity[4] === 2) return data.kinds[entity[5]].match(/\d+$/)?.[0] ?? "";
    const side = frame.filter((other) => other[4] === entity[4]);
    const isMixed = side.some((other) => initial(other) !== initial(entity));
    return `${isMixed ? initial(entity) : ""}${side.indexOf(entity)}`;
  });
}

function mapView(svg, data, pair, episode) {
  const { width, height } = pair.map;
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 ${-height} ${width} ${height}`);
  drawGround(svg, pair.map);
  const [start] = episode.frames;
  const trails = data.agents.map(() => draw(svg, "polyline", { class: "trail" }));
  // The team is drawn last, so that nothing covers it.
  const entities = [...start].reverse().map((one) => drawEntity(svg, one[4])).reverse();
  const turned = firstHits(episode);

  return (step) => {
    const now = Math.min(step, episode.frames.length - 1);
    const labels = badges(data, episode.frames[now]);
    episode.frames[now].forEach(([x, y, radius, health, , kind], index) => {
      const entity = entities[index];
      const isAgent = index < data.agents.length;
      const hasTurned = turned.get(index) <= step;
      entity.group.style.display = health ? "" : "none";
      entity.group.setAttribute("transform", `translate(${x} ${-y}) scale(${Math.max(radius, 10) / 100})`);
      entity.group.classList.toggle("turned", hasTurned);
      entity.group.classList.toggle("struck", episode.hits.some(([at, agent]) => at === step && agent === index));
      entity.health.setAttribute("stroke-dasharray", `${health} 100`);
      entity.label.textContent = labels[index];
      entity.label.setAttribute("font-size", 150 - 25 * labels[index].length);
      entity.title.textContent = `${data.kinds[kind]}, ${health}% health`;
      if (!isAgent) return;
      const past = health ? episode.frames.slice(Math.max(0, now - TRAIL_STEPS), now + 1) : [];
      trails[index].setAttribute("points", past.map((frame) => `${frame[index][0]},${-frame[index][1]}`).join(" "));
      trails[index].classList.toggle("turned", hasTurned);
    });
  };
}

function drawLanes(svg, episode, x, top, lane) {
  const labelEvery = Math.ceil(11 / lane);
  const y = (agent) => top + (agent + 0.5) * lane;
  episode.alive.forEach((steps, agent) => {
    const lives = [...steps.matchAll(/1+/g)].map((run) => `M${x(run.index)} ${y(agent)}H${x(run.index + run[0].length)}`);
    draw(svg, "path", { class: "life", d: lives.join(""), "stroke-width": 0.5 * lane });
    if (agent % labelEvery === 0) draw(svg, "text", { x: x(0) - 7, y: y(agent) + 4, "text-anchor": "end" }, agent);
  });
  for (const [step, agent] of episode.hits) {
    draw(svg, "path", { class: "hit", d: `M${x(step)} ${y(agent) - 6}l6 6l-6 6l-6-6z` });
  }
}

// Linear near the threshold and logarithmic far from it, so a crossing shows beside a large peak.
function suspicionScale(data, pair, top, height) {
  const scored = pair.episodes.flatMap((episode) => episode.suspicion.of.flat()).filter((value) => value !== null);
  const low = scored.reduce((a, b) => Math.min(a, b), Math.min(0, data.threshold));
  const high = scored.reduce((a, b) => Math.max(a, b), data.threshold + 0.5 * (Math.abs(data.threshold) || 1));
  const warp = (value) => Math.asinh(value / (Math.abs(data.threshold) || 1));
  return { low, high, y: (value) => top + (height * (warp(high) - warp(value))) / (warp(high) - warp(low)) };
}

function drawSuspicion(svg, data, episode, lines, x, right, { low, high, y }) {
  const clear = (value) => Math.abs(y(value) - y(data.threshold)) > 11;
  for (const value of [data.threshold, ...[low, high].filter(clear)]) {
    draw(svg, "text", { x: x(0) - 5, y: y(value) + 4, "text-anchor": "end" }, Math.abs(value) < 1e4 ? brief(value) : value.toExponential(0));
  }
  const turned = firstHits(episode);
  const agents = [...data.agents.keys()].sort((a, b) => turned.has(a) - turned.has(b));
  for (const agent of agents) {
    const values = episode.suspicion[lines][agent];
    const moves = values.map((value, step) =>
      value === null ? "" : `${(values[step - 1] ?? null) === null ? "M" : "L"}${x(step).toFixed(1)} ${y(value).toFixed(1)}h0`,
    );
    const path = draw(svg, "path", { class: `suspicion${turned.has(agent) ? " turned" : ""}`, d: moves.join("") });
    draw(path, "title", {}, data.agents[agent]);
    const last = values.findLastIndex((value) => value !== null);
    if (last >= 0 && (turned.has(agent) || values[last] > data.threshold)) {
      draw(svg, "text", { class: "halo", x: x(last) + 3, y: y(values[last]) + 4 }, agent);
    }
  }
  const level = y(data.threshold);
  draw(svg, "line", { class: "threshold", x1: x(0), x2: right, y1: level, y2: level });
  draw(svg, "text", { class: "halo", x: right, y: level - 4, "text-anchor": "end" }, "threshold");
  if (episode.alarm === null) return;
  const peak = Math.max(...episode.suspicion.of.map((values) => values[episode.alarm] ?? -Infinity));
  draw(svg, "circle", { class: "alarm", cx: x(episode.alarm), cy: y(peak), r: 3.5 });
}

function timelineView(svg, data, pair, episode, { steps, lines, seek }) {
  svg.replaceChildren();
  const [left, right] = [34, Math.max(60, svg.getBoundingClientRect().width - 12)];
  const x = (step) => left + ((right - left) * step) / steps;
  const lane = Math.max(5, Math.min(16, 130 / data.agents.length));
  draw(svg, "text", { class: "halo", x: 0, y: 10 }, "Agents alive, and hits");
  drawLanes(svg, episode, x, 16, lane);
  let bottom = 20 + lane * data.agents.length;
  if (episode.suspicion && data.threshold !== null) {
    draw(svg, "text", { class: "halo", x: 0, y: bottom + 14 }, "Suspicion");
    drawSuspicion(svg, data, episode, lines, x, right, suspicionScale(data, pair, bottom + 28, 96));
    bottom += 128;
  }
  draw(svg, "line", { class: "axis", x1: left, x2: right, y1: bottom, y2: bottom });
  const stride = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((size) => x(size) - left >= 34) ?? steps;
  for (let step = 0; step <= steps; step += stride) {
    draw(svg, "text", { x: x(step), y: bottom + 14, "text-anchor": "middle" }, step);
  }
  draw(svg, "text", { x: 0, y: bottom + 14 }, "Step");
  svg.setAttribute("height", bottom + 20);
  const cursor = draw(svg, "line", { class: "cursor", y1: 15, y2: bottom });
  svg.onpointerdown = svg.onpointermove = (event) => {
    const offset = event.clientX - svg.getBoundingClientRect().left;
    if (event.buttons) seek(Math.round(((offset - left) / (right - left)) * steps));
  };
  for (const heading of svg.querySelectorAll(".halo")) svg.append(heading); // above the cursor
  return (step) => cursor.setAttribute("transform", `translate(${x(step)})`);
}
