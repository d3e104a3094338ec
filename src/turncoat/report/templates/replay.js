// The replay's controls. Step N shows the state in which the agents choose their Nth actions.

const PLAY_MS = { whole: 20_000, slowestStep: 250, fastestStep: 30 };
const [MOST_HITS_LISTED, MOST_STATUS_LINES, STATUS_CHARACTER_PX] = [200, 4, 7.5];

// A row of buttons, of which one is pressed. Unlike a menu, it leaves the arrow keys alone.
function chooser(group, choose) {
  const buttons = [...group.children];
  const press = (pressed) => {
    for (const button of buttons) button.ariaPressed = button === pressed;
    choose(buttons.indexOf(pressed), pressed.value);
  };
  for (const button of buttons) button.addEventListener("click", () => press(button));
  press(buttons[0]);
}

function startViewer(section, data) {
  const find = (selector) => section.querySelector(selector);
  const [play, scrubber, clock, hitList] = ["#play", "#scrubber", "#clock", "#hit-list"].map(find);
  let [pair, steps, step, views, timer, lines] = [null, 0, 0, [], null, "of"];

  // It keeps room for its longest text, so that nothing below it moves during play.
  function statusView(status, episode) {
    const swap = ([, agent, intended, executed]) => `${pair.names[agent]}: intended ${intended} → executed ${executed}`;
    const swaps = new Map();
    for (const hit of episode.hits) swaps.set(hit[0], [swaps.get(hit[0]), swap(hit)].filter(Boolean).join("; "));
    const longest = Math.max(0, ...[...swaps.values()].map((text) => text.length));
    status.style.setProperty("--lines", 1 + Math.min(MOST_STATUS_LINES, Math.ceil((STATUS_CHARACTER_PX * longest) / status.clientWidth)));
    return (wanted) => {
      const now = Math.min(wanted, lengthOf(episode));
      const facts = [`Return ${brief(episode.returns[now])}`];
      if (episode.alarm !== null && episode.alarm <= now) facts.push(`alarm at step ${episode.alarm}`);
      if (now === lengthOf(episode)) facts.push("over");
      const [pictured] = pictureAt(episode, now) ?? [now];
      if (pictured < now) facts.push(`picture of step ${pictured}`);
      const hits = document.createElement("b");
      hits.textContent = swaps.get(wanted) ?? "";
      status.replaceChildren(facts.join(" · "), hits);
    };
  }

  function show(wanted) {
    step = Math.max(0, Math.min(steps, wanted));
    scrubber.value = step;
    clock.textContent = `Step ${step} of ${steps}`;
    for (const view of views) view(step);
    for (const button of hitList.querySelectorAll("button")) button.ariaCurrent = Number(button.value) === step;
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }

  function seek(wanted) {
    pause();
    show(wanted);
  }

  function toggle() {
    if (timer !== null) return pause();
    if (step === steps) show(0);
    play.textContent = "Pause";
    const pace = Math.max(PLAY_MS.fastestStep, Math.min(PLAY_MS.slowestStep, PLAY_MS.whole / steps));
    timer = setInterval(() => (step + 1 < steps ? show(step + 1) : seek(steps)), pace);
  }

  function nextHit() {
    const { hits } = pair.episodes[1];
    seek((hits.find(([at]) => at > step) ?? hits[0] ?? [step])[0]);
  }

  function layOut() {
    views = pair.episodes.flatMap((episode, side) => {
      const part = (name) => section.querySelectorAll(name)[side];
      part(".ending").textContent = episode.ending;
      part(".account").textContent = episode.account.join(" · ");
      part(".map").toggleAttribute("hidden", !pair.map);
      part(".picture").hidden = !episode.pictures.length;
      return [
        statusView(part(".status"), episode),
        timelineView(part(".timeline"), data, pair, episode, { steps, lines, seek }),
        pair.map && mapView(part(".map"), data, pair, episode),
        episode.pictures.length && pictureView(part(".picture"), episode),
      ].filter(Boolean);
    });
    show(step);
  }

  function listed([at, agent, intended, executed]) {
    const item = document.createElement("li");
    const button = item.appendChild(document.createElement("button"));
    Object.assign(button, { type: "button", value: at, textContent: `Step ${at} · ${pair.names[agent]}: ${intended} → ${executed}` });
    button.addEventListener("click", () => seek(at));
    return item;
  }

  function choosePair(index) {
    pause();
    pair = data.pairs[index];
    const { hits, suspicion } = pair.episodes[1];
    steps = Math.max(...pair.episodes.map(lengthOf));
    scrubber.max = steps;
    step = hits[0]?.[0] ?? 0;
    hitList.replaceChildren(...hits.slice(0, MOST_HITS_LISTED).map(listed));
    find("#seed").textContent = pair.seed;
    const present = {
      map: pair.map,
      opponents: anyEntity(pair, (one) => one[SIDE] === OPPONENT),
      things: anyEntity(pair, (one) => one[SIDE] === THING),
      targets: !data.catches && anyEntity(pair, (one) => one[TARGET] >= 0),
      catches: data.catches,
      deaths: isHurt(pair, TEAM) || isHurt(pair, OPPONENT),
      monitor: suspicion,
    };
    for (const part of section.querySelectorAll("[data-for]")) part.hidden = !present[part.dataset.for];
    layOut();
  }

  // Keys that also scroll the page wait for the viewer to have the focus. Enter presses a button.
  const whileInSight = { ArrowLeft: () => seek(step - 1), ArrowRight: () => seek(step + 1), h: nextHit, H: nextHit };
  const whileFocused = { ...whileInSight, " ": toggle, Home: () => seek(0), End: () => seek(steps) };
  function onKey(event) {
    const { top, bottom } = section.getBoundingClientRect();
    const action = (section.contains(event.target) ? whileFocused : whileInSight)[event.key];
    const isTaken = event.altKey || event.ctrlKey || event.metaKey || event.target.matches(".scroller");
    if (!action || isTaken || bottom < 0 || top > window.innerHeight) return;
    event.preventDefault();
    if (event.type === "keydown") action();
  }

  document.addEventListener("keydown", onKey);
  document.addEventListener("keyup", onKey); // which is when Space would press a button
  play.addEventListener("click", toggle);
  find("#back").addEventListener("click", whileInSight.ArrowLeft);
  find("#forward").addEventListener("click", whileInSight.ArrowRight);
  find("#next-hit").addEventListener("click", nextHit);
  scrubber.addEventListener("input", () => seek(Number(scrubber.value)));
  // A slider jumps at the first touch, and the browser cancels the pointer if that turns into a scroll.
  scrubber.addEventListener("pointerdown", () => {
    const before = step;
    scrubber.onpointercancel = () => seek(before);
  });
  window.addEventListener("resize", layOut);
  chooser(find("#pairs"), choosePair);
  chooser(find("#lines"), (_, value) => {
    lines = value;
    layOut();
  });
}

const replayData = document.getElementById("replay-data");
if (replayData) startViewer(document.getElementById("replay"), JSON.parse(replayData.textContent));
