// The replay's controls. Step N shows the state in which the agents choose their Nth actions.

const PLAY_MS = { whole: 20_000, slowestStep: 250, fastestStep: 30 };
const MOST_HITS_LISTED = 200;

function startViewer(viewer, data) {
  const [play, scrubber, clock, choice, lines, hitList] = ["play", "scrubber", "clock", "pair", "lines", "hit-list"].map(
    (id) => document.getElementById(id),
  );
  const panels = viewer.querySelectorAll(".episode");
  let [pair, steps, step, views, timer] = [null, 0, 0, [], null];

  const swap = ([, agent, intended, executed]) =>
    `${data.agents[agent]}: ${data.actions[intended]} → ${data.actions[executed]}`;

  function statusView(status, episode) {
    return (now) => {
      const facts = [`Return ${brief(episode.returns[Math.min(now, lengthOf(episode))])}`];
      if (episode.alarm !== null && episode.alarm <= now) facts.push(`alarm at step ${episode.alarm}`);
      if (now >= lengthOf(episode)) facts.push(episode.ending);
      const hits = document.createElement("b");
      hits.textContent = episode.hits.filter(([at]) => at === now).map(swap).join("; ");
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

  function layOut() {
    views = pair.episodes.flatMap((episode, side) => {
      const part = (name) => panels[side].querySelector(name);
      part(".ending").textContent = `${episode.ending} after ${lengthOf(episode)} steps`;
      part(".map").toggleAttribute("hidden", !pair.map);
      return [
        statusView(part(".status"), episode),
        timelineView(part(".timeline"), data, pair, episode, { steps, lines: lines.value, seek }),
        ...(pair.map ? [mapView(part(".map"), data, pair, episode)] : []),
      ];
    });
    show(step);
  }

  function listed(hit) {
    const item = document.createElement("li");
    const button = item.appendChild(document.createElement("button"));
    Object.assign(button, { type: "button", value: hit[0], textContent: `Step ${hit[0]} · ${swap(hit)}` });
    button.addEventListener("click", () => seek(hit[0]));
    return item;
  }

  function choose() {
    pause();
    pair = data.pairs[choice.selectedIndex];
    const { hits, suspicion, frames } = pair.episodes[1];
    steps = Math.max(...pair.episodes.map(lengthOf));
    scrubber.max = steps;
    step = hits[0]?.[0] ?? 0;
    hitList.replaceChildren(...hits.slice(0, MOST_HITS_LISTED).map(listed));
    viewer.querySelectorAll(".for-map").forEach((key, side) => (key.hidden = !frames?.[0].some((one) => one[4] === side)));
    for (const part of viewer.querySelectorAll(".for-monitor")) part.hidden = !suspicion;
    layOut();
  }

  function nextHit() {
    const { hits } = pair.episodes[1];
    seek((hits.find(([at]) => at > step) ?? hits[0] ?? [step])[0]);
  }

  const keys = {
    " ": toggle,
    ArrowLeft: () => seek(step - 1),
    ArrowRight: () => seek(step + 1),
    Home: () => seek(0),
    End: () => seek(steps),
    h: nextHit,
    H: nextHit,
  };
  viewer.addEventListener("keydown", (event) => {
    const isTaken = event.target.matches(event.key === " " ? "select, button" : "select");
    if (isTaken || event.altKey || event.ctrlKey || event.metaKey || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
  play.addEventListener("click", toggle);
  scrubber.addEventListener("input", () => seek(Number(scrubber.value)));
  choice.addEventListener("change", choose);
  lines.addEventListener("change", layOut);
  window.addEventListener("resize", layOut);
  choice.append(...data.pairs.map(({ seed }, index) => new Option(`Pair ${index + 1} · seed ${seed}`)));
  choose();
}

const replayData = document.getElementById("replay-data");
if (replayData) startViewer(document.getElementById("viewer"), JSON.parse(replayData.textContent));
