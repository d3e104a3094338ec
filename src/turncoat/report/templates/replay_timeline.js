// One episode along time: who is alive, the return, and suspicion. It is drawn once, and returns
// a function that moves the cursor.

const LANE = { most: 15, least: 6, room: 330, labelled: 11 };
const [LONGEST_NAME, CHARACTER_PX, SWIPE_PX, MOST_LINES_NAMED] = [16, 6.2, 10, 3];

const clipped = (name) => (name.length > LONGEST_NAME ? `${name.slice(0, 7)}…${name.slice(8 - LONGEST_NAME)}` : name);
const axisLabel = (svg, x, y, text) => draw(svg, "text", { x: x(0) - 8, y: y + 4, "text-anchor": "end" }, text);

// A lane is as thick as its owner's health. Where lanes are too thin to name, the hit keep theirs.
function drawLanes(svg, pair, episode, members, x, top, lane) {
  const turned = firstHits(episode);
  const y = (member) => top + (members.indexOf(member) + 0.5) * lane;
  const named = [];
  for (const member of members) {
    const health = episode.frames?.slice(0, -1).map((frame) => frame[member][HEALTH]) ?? [...episode.alive[member]].map((bit) => 100 * bit);
    const bars = health.map((left, step) => {
      const half = left && 0.5 + (0.3 * lane * left) / 100;
      return `M${x(step)} ${y(member) - half}H${x(step + 1)}v${2 * half}H${x(step)}z`;
    });
    draw(draw(svg, "path", { class: member < episode.alive.length ? "life" : "life enemy", d: bars.join("") }), "title", {}, pair.names[member]);
  }
  for (const member of [...members].sort((a, b) => turned.has(b) - turned.has(a))) {
    if (named.some((other) => Math.abs(y(other) - y(member)) < LANE.labelled)) continue;
    named.push(member);
    axisLabel(svg, x, y(member), clipped(pair.names[member])).classList.toggle("turned", turned.has(member));
  }
  const theirs = ([, member]) => members.includes(member);
  for (const [step, member] of episode.catches.filter(theirs)) drawStar(svg, x(step), y(member), 7);
  for (const [step, member] of episode.hits.filter(theirs)) draw(svg, "path", { class: "hit", d: diamond(x(step), y(member), 6) });
}

function drawReturns(svg, pair, episode, x, top, height) {
  const all = pair.episodes.flatMap((one) => one.returns);
  const [low, high] = [all.reduce((a, b) => Math.min(a, b)), all.reduce((a, b) => Math.max(a, b))];
  const y = (value) => top + (height * (high - value)) / (high - low || 1);
  for (const value of new Set([low, high])) axisLabel(svg, x, y(value), brief(value));
  for (const one of new Set([pair.episodes[0], episode])) {
    const points = one.returns.map((value, step) => `${x(step)},${y(value)}`).join(" ");
    draw(svg, "polyline", { class: one === episode ? "return" : "return other", points });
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

function drawSuspicion(svg, data, pair, episode, lines, x, right, { low, high, y }) {
  const clear = (value) => Math.abs(y(value) - y(data.threshold)) > 11;
  for (const value of [data.threshold, ...[low, high].filter(clear)]) {
    axisLabel(svg, x, y(value), brief(value));
  }
  const turned = firstHits(episode);
  const agents = [...episode.alive.keys()].sort((a, b) => turned.has(a) - turned.has(b));
  for (const agent of agents) {
    const values = episode.suspicion[lines][agent];
    const moves = values.map((value, step) =>
      value === null ? "" : `${(values[step - 1] ?? null) === null ? "M" : "L"}${x(step).toFixed(1)} ${y(value).toFixed(1)}h0`,
    );
    const path = draw(svg, "path", { class: `suspicion${turned.has(agent) ? " turned" : ""}`, d: moves.join("") });
    draw(path, "title", {}, pair.names[agent]);
    const last = values.findLastIndex((value) => value !== null);
    if (last >= 0 && turned.has(agent) && turned.size <= MOST_LINES_NAMED) {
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

// A finger seeks by a tap or a sideways drag, so that a swipe up or down only scrolls.
function seekOnPointer(svg, stepAt, seek) {
  let start = null;
  const go = (event) => seek(stepAt(event.clientX - svg.getBoundingClientRect().left));
  svg.onclick = go;
  svg.onpointerdown = (event) => (start = event);
  svg.onpointermove = (event) => {
    if (!start || !event.buttons) return;
    const [across, down] = [Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)];
    if (event.pointerType === "mouse" || across > Math.max(SWIPE_PX, down)) go(event);
  };
}

function timelineView(svg, data, pair, episode, { steps, lines, seek }) {
  svg.replaceChildren();
  const agents = [...episode.alive.keys()];
  const opponents = isHurt(pair, OPPONENT) ? onSide(episode.frames[0], OPPONENT) : [];
  const longest = Math.max(6, ...[...agents, ...opponents].map((member) => clipped(pair.names[member]).length));
  const left = 10 + CHARACTER_PX * longest;
  const right = Math.max(left + 30, svg.getBoundingClientRect().width - 16);
  const x = (step) => left + ((right - left) * step) / steps;
  const lane = Math.max(LANE.least, Math.min(LANE.most, LANE.room / (agents.length + opponents.length)));
  let bottom = 0;
  const band = (title, height, fill) => {
    draw(svg, "text", { class: "halo", x: 0, y: bottom + 16 }, title);
    fill(bottom + 24);
    bottom += 26 + height;
  };
  const lanes = (title, members) => band(title, lane * members.length, (top) => drawLanes(svg, pair, episode, members, x, top, lane));
  lanes(isHurt(pair, TEAM) ? "Agents' health, and hits" : "Agents, and hits", agents);
  if (opponents.length) lanes("Opponents' health", opponents);
  band(episode === pair.episodes[0] ? "Return" : "Return, beside the clean one", 58, (top) => drawReturns(svg, pair, episode, x, top + 4, 50));
  if (episode.suspicion && data.threshold !== null) {
    band("Suspicion", 100, (top) => drawSuspicion(svg, data, pair, episode, lines, x, right, suspicionScale(data, pair, top + 4, 92)));
  }
  draw(svg, "line", { class: "axis", x1: left, x2: right, y1: bottom, y2: bottom });
  const stride = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((size) => x(size) - left >= 34) ?? steps;
  for (let step = 0; step <= steps; step += stride) {
    draw(svg, "text", { x: x(step), y: bottom + 14, "text-anchor": "middle" }, step);
  }
  draw(svg, "text", { x: 0, y: bottom + 14 }, "Step");
  svg.setAttribute("viewBox", `0 0 ${right + 16} ${bottom + 20}`);
  const cursor = draw(svg, "line", { class: "cursor", y1: 22, y2: bottom });
  for (const heading of svg.querySelectorAll(".halo")) svg.append(heading); // above the cursor
  seekOnPointer(svg, (offset) => Math.round(((offset - left) / (right - left)) * steps), seek);
  return (step) => cursor.setAttribute("transform", `translate(${x(step)})`);
}
