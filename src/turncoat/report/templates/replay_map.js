// One episode's map, in pixels, so that its marks keep their size on any screen. Names reach the
// page through `textContent` alone.

const [X, Y, RADIUS, HEALTH, SIDE, KIND, TARGET] = [0, 1, 2, 3, 4, 5, 6]; // a frame's fields
const [TEAM, OPPONENT, THING] = [0, 1, 2];
const [LEAST_RADIUS, CROSS, TALLEST_MAP] = [10, 4.5, 400]; // pixels
const [TRAIL_STEPS, SPREADING_ROUNDS, LONGEST_MAP_LABEL] = [8, 60, 30];

function draw(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  parent.append(node);
  return node;
}

const lengthOf = (episode) => episode.returns.length - 1;
const brief = (value) => Number(value.toPrecision(value > -1e3 && value < 1e3 ? 3 : 7)).toLocaleString("en", { maximumSignificantDigits: 7 }).replace("-", "−");
const diamond = (x, y, size) => `M${x} ${y - size}l${size} ${size}l${-size} ${size}l${-size} ${-size}z`;
const drawStar = (svg, x, y, size) => draw(svg, "text", { class: "catch", x, y, "font-size": 2 * size }, "★");
const onSide = (frame, side) => [...frame.keys()].filter((index) => frame[index][SIDE] === side);
const anyEntity = (pair, test) => pair.episodes.some((episode) => episode.frames?.some((frame) => frame.some(test)));
const isHurt = (pair, side) => anyEntity(pair, (one) => one[SIDE] === side && one[HEALTH] < 100);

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

// Agents and opponents carry their number, after their kind's initial if that tells them apart.
// A thing carries its level, as in "food 3".
function badges(data, frame) {
  const initial = (entity) => (data.kinds[entity[KIND]] ?? "").slice(0, 1).toUpperCase();
  return frame.map((entity) => {
    if (entity[SIDE] === THING) return data.kinds[entity[KIND]]?.match(/\d+$/)?.[0] ?? "";
    const side = frame.filter((other) => other[SIDE] === entity[SIDE]);
    const isMixed = side.some((other) => initial(other) !== initial(entity));
    return `${isMixed ? initial(entity) : ""}${side.indexOf(entity)}`;
  });
}

// Pushes overlapping units apart, within the map. The fallen give way to the living, and may lie
// on one another. Two on one spot part along a fixed direction.
function spread(units, width, height) {
  for (let round = 0; round < SPREADING_ROUNDS; round++) {
    units.forEach((a, index) => {
      for (const b of units.slice(0, index).filter((other) => a.health || other.health)) {
        const [dx, dy] = [a.x - b.x || 0.01 * Math.cos(index), a.y - b.y || 0.01 * Math.sin(index)];
        const distance = Math.hypot(dx, dy);
        const push = Math.max(0, a.r + b.r + 2 - distance) / distance;
        const share = a.health && b.health ? 0.5 : Number(!a.health);
        [a.x, a.y] = [a.x + share * push * dx, a.y + share * push * dy];
        [b.x, b.y] = [b.x - (1 - share) * push * dx, b.y - (1 - share) * push * dy];
      }
      [a.x, a.y] = [Math.max(a.r, Math.min(width - a.r, a.x)), Math.max(a.r, Math.min(height - a.r, a.y))];
    });
  }
}

function drawBody(svg, { x, y, r, health, side }, name, badge, state) {
  const group = draw(svg, "g", { class: `body side-${side} ${state}`, transform: `translate(${x} ${y})` });
  draw(group, "title", {}, side === THING ? name : `${name}, ${health}% health`);
  const half = 0.9 * r;
  const [shape, size] = side === OPPONENT ? ["rect", { x: -half, y: -half, width: 2 * half, height: 2 * half, rx: 0.4 * r }] : ["circle", { r }];
  draw(group, shape, { class: "fill", ...size });
  if (side !== THING) draw(group, shape, { class: "health", pathLength: 100, "stroke-dasharray": `${health} 100`, ...size });
  draw(group, "text", { "font-size": Math.max(badge.length > 2 ? 9 : 11, Math.min(16, r)) }, badge);
}

function drawFallen(svg, { x, y, r, side }, name, step) {
  const cross = draw(svg, "path", { class: `fallen side-${side}`, d: `M${x - r} ${y - r}L${x + r} ${y + r}M${x + r} ${y - r}L${x - r} ${y + r}` });
  draw(cross, "title", {}, `${name}, gone at step ${step}`);
}

function drawShot(svg, from, to) {
  const distance = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const reach = 1 - (to.health ? to.r + 2 : 0) / distance;
  const [x, y] = [from.x + reach * (to.x - from.x), from.y + reach * (to.y - from.y)];
  const group = draw(svg, "g", { class: `shot side-${from.side}${from.side === to.side ? " aid" : ""}` });
  draw(group, "line", { x1: from.x, y1: from.y, x2: x, y2: y });
  draw(group, "circle", { cx: x, cy: y, r: 2.5 });
}

// The label goes above or below, wherever it covers fewer units.
function drawHit(svg, { x, y, r }, [, , intended, executed], units, width, height) {
  draw(svg, "path", { class: "struck", d: diamond(x, y, 1.5 * r + 4) });
  const text = `${intended} → ${executed}`;
  if (!units || text.length > LONGEST_MAP_LABEL) return;
  const half = 3.6 * text.length;
  const across = Math.max(half, Math.min(width - half, x));
  const covered = (at) => (at < 8 || at > height - 8 ? 99 : units.filter((one) => Math.abs(one.x - across) < half + one.r && Math.abs(one.y - at) < 7 + one.r).length);
  const [best] = [1, -1, 2, -2, 3, -3].map((rank) => y - rank * (1.5 * r + 13)).sort((a, b) => covered(a) - covered(b));
  draw(svg, "text", { class: "swap", x: across, y: best }, text);
}

function mapView(svg, data, pair, episode) {
  const width = svg.getBoundingClientRect().width;
  const scale = Math.min(width / pair.map.width, TALLEST_MAP / pair.map.height);
  const [left, height] = [(width - scale * pair.map.width) / 2, scale * pair.map.height];
  const placed = (entity) => ({
    x: left + scale * entity[X],
    y: height - scale * entity[Y],
    r: Math.max(scale * entity[RADIUS], entity[SIDE] === THING ? 4 : LEAST_RADIUS),
    health: entity[HEALTH],
    side: entity[SIDE],
  });
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  drawGround(draw(svg, "g", { transform: `translate(${left} ${height}) scale(${scale})` }), pair.map);
  const layer = draw(svg, "g");
  const turned = firstHits(episode);

  return (step) => {
    const frames = episode.frames.slice(0, step + 1);
    const frame = frames.at(-1);
    const lastSeen = frame.map((_, index) => frames.findLastIndex((past) => past[index][HEALTH] > 0));
    const fallen = (last) => ({ ...placed(last), health: 0, r: CROSS });
    const entities = frame.map((one, index) => (one[HEALTH] ? placed(one) : fallen(frames[lastSeen[index]]?.[index] ?? one)));
    const units = entities.filter((one) => one.side !== THING);
    spread(units, width, height);
    const labels = badges(data, frame);
    const state = (index) => (turned.get(index) <= step ? "turned" : "");
    const each = (test, paint) => entities.forEach((one, index) => test(one, index) && paint(one, index));
    const body = (one, index) => drawBody(layer, one, pair.names[index], labels[index], state(index));

    layer.replaceChildren();
    each((one) => one.health && one.side === THING, body);
    each((one, index) => !one.health && lastSeen[index] >= 0, (one, index) => drawFallen(layer, one, pair.names[index], lastSeen[index] + 1));
    each((one) => one.health && one.side === TEAM, (_, index) => {
      const points = frames.slice(-TRAIL_STEPS).map((past) => placed(past[index])).filter((past) => past.health);
      draw(layer, "polyline", { class: `trail ${state(index)}`, points: points.map(({ x, y }) => `${x},${y}`).join(" ") });
    });
    if (!data.catches) each((one, index) => one.health && entities[frame[index][TARGET]], (one, index) => drawShot(layer, one, entities[frame[index][TARGET]]));
    const star = ([at, catcher]) => {
      const [one, caught] = [catcher, frames[at][catcher][TARGET]].map((index) => placed(frames[at][index] ?? frames[at][catcher]));
      drawStar(layer, (one.x + caught.x) / 2, (one.y + caught.y) / 2, at === step ? 11 : 7);
    };
    episode.catches.filter(([at]) => at < step).forEach(star);
    each((one) => one.health && one.side !== THING, body);
    episode.catches.filter(([at]) => at === step).forEach(star);
    const hits = episode.hits.filter(([at]) => at === step);
    for (const hit of hits) drawHit(layer, entities[hit[1]], hit, hits.length === 1 && units, width, height);
  };
}

// The environment's own picture of this step, or of the last step that has one.
function pictureView(image, episode) {
  return (step) => (image.src = `data:image/webp;base64,${pictureAt(episode, step)[1]}`);
}

const pictureAt = (episode, step) => episode.pictures.findLast(([at]) => at <= step);
