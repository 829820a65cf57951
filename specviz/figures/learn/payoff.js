// Step 5: the speedup model, with a slider for each of its parts.

const LARGEST_N = 16;
const CURVE = { height: 256, left: 44, right: 14, top: 22, bottom: 40 };

function speedupCurve(model, points, pointName, width) {
  const sizes = range(Math.max(LARGEST_N, model.n)).map((i) => i + 1);
  const speeds = sizes.map((n) => speedupAt(model, n));
  const highest = Math.max(1.3, ...speeds, ...points.map((point) => point.speedup)) * 1.1;
  const tick = [0.5, 1, 2, 5].find((size) => highest / size <= 6) ?? Math.ceil(highest / 5);
  const floor = CURVE.height - CURVE.bottom;
  const x = (n) => CURVE.left + 8 + ((width - CURVE.left - CURVE.right - 8) * (n - 1)) / (sizes.length - 1);
  const y = (speed) => floor - ((floor - CURVE.top) * speed) / highest;
  const best = sizes[likeliest(speeds)];
  const label = `Modelled speedup against N. It is highest at N = ${best}: ${times(speeds[best - 1])}.`;
  const svg = shape("svg", { width, height: CURVE.height, role: "img", "aria-label": label });
  const add = (tag, attributes, text) => svg.append(shape(tag, attributes, text));
  const across = (speed, className) => add("line", { x1: CURVE.left, x2: width, y1: y(speed), y2: y(speed), class: className });
  const note = (n, atY, text, className) => {
    const anchor = x(n) < CURVE.left + 70 ? "start" : x(n) > width - 80 ? "end" : "middle";
    add("text", { x: x(n) + { start: -4, middle: 0, end: 6 }[anchor], y: atY, "text-anchor": anchor, class: className }, text);
  };
  add("rect", { x: CURVE.left, y: y(1), width: width - CURVE.left, height: floor - y(1), class: "slower" });
  for (let speed = 0; speed <= highest; speed += tick) {
    across(speed, "grid");
    add("text", { x: CURVE.left - 7, y: y(speed) + 4, "text-anchor": "end" }, `${speed}×`);
  }
  const every = Math.ceil((sizes.length * 26) / width);
  for (const n of sizes.filter((n) => (n - 1) % every === 0)) add("text", { x: x(n), y: floor + 17, "text-anchor": "middle" }, n);
  add("text", { x: (width + CURVE.left) / 2, y: floor + 35, "text-anchor": "middle" }, "N, drafts a round");
  add("text", { x: 0, y: 11 }, "Speedup (model)");
  add("text", { x: width - 6, y: floor - 7, "text-anchor": "end" }, "slower than the baseline");
  across(1, "even");
  add("text", { x: width - 6, y: y(1) - 6, "text-anchor": "end", class: "halo" }, "break-even");
  add("line", { x1: x(model.n), x2: x(model.n), y1: floor, y2: y(speeds[model.n - 1]), class: "cursor" });
  add("path", { d: `M${sizes.map((n, i) => [x(n), y(speeds[i])]).join("L")}`, class: "curve" });
  add("circle", { cx: x(best), cy: y(speeds[best - 1]), r: 4, class: "peak" });
  add("circle", { cx: x(model.n), cy: y(speeds[model.n - 1]), r: 8, class: "chosen" });
  note(best, y(speeds[best - 1]) - 14, `model's peak: N = ${best}`, "halo strong");
  for (const { n, speedup } of points) {
    add("path", { d: `M${x(n)} ${y(speedup) - 5}l5 5l-5 5l-5 -5z`, class: "measured" });
    note(n, y(speedup) + 23, `${pointName} ${times(speedup)}`, "halo strong");
  }
  svg.sizeAt = (px) => sizes[likeliest(sizes.map((n) => -Math.abs(x(n) - px)))];
  return svg;
}

// What a round yields and what it costs, on one scale: the longer bar wins.
function balance(model) {
  const { n } = model;
  const [tokens, cost] = [tokensAt(model, n), costAt(model, n)];
  const part = ([kind, size]) => styled(element("i", `fill ${kind}`), { width: `${(100 * size) / Math.max(tokens, cost)}%` });
  const row = (label, total, parts) =>
    element("div", "time-bar", label, element("div", "track", ...parts.filter(([, size]) => size > 0).map(part)), element("b", "value", total));
  return [
    row(prose`Yields`, `${tokens.toFixed(2)} tokens`, [["correction", 1], ...keptAt(model, n).map((share) => ["accepted", share])]),
    row(prose`Costs`, `${cost.toFixed(2)} steps`, [["target", 1], ["extra", model.verify * n], ["guess", draftingAt(model, n)], ["other", model.overhead]]),
  ];
}

function payoffVerdict(model) {
  const [speedup, even] = [speedupAt(model, model.n), breakEvenChance(model)];
  const sums = `${tokensAt(model, model.n).toFixed(2)} tokens ÷ ${costAt(model, model.n).toFixed(2)} steps = `;
  const needs = even === null ? prose`At this N, even perfect drafts cannot [break even|break-even].` : prose`It [breaks even|break-even] at ${bold(percent(even))} acceptance.`;
  return [element("span", "equation", sums, element("b", speedup < 1 ? "loses" : "wins", times(speedup))), needs];
}

function publishedStory({ model, points: [slow, best], run, hardware }) {
  const tokens = tokensAt(model, model.n).toFixed(2);
  return prose`${run}, on ${hardware}: ${percent(model.chance)} of drafts were kept at N = ${slow.n}, so a round gave ${tokens} tokens. To run at ${times(slow.speedup)}, it must in effect have cost ${bold(`${costAt(model, model.n).toFixed(1)} steps`)}. Its sweep reached ${times(best.speedup)} at N = ${best.n}, so most of that cost is fixed. Drag the overhead down, and it pays.`;
}

function publishedCaption({ credit }) {
  const link = withAttributes(element("a", "", credit.text), { href: credit.url, target: "_blank", rel: "noreferrer" });
  return caption(prose`A model through two speedups published by ${link}. They give no timings, so the split of the cost is inferred.`);
}

function payoffFigure(figure, { payoff, published }, learn) {
  let [model, start, source] = [null, null, caption("")];
  const [plot, bars, story] = [element("div", "plot"), element("div", "time-bars"), element("p", "rule")];
  const verdict = live(element("p", "verdict spread"));
  const change = (name) => (value) => ((model[name] = value), show());
  const steps = (cost) => `${cost.toFixed(2)} steps`;
  const knob = (name, label, min, max, step, format, kind) => [name, slider(label, { min, max, step }, format, change(name), kind)];
  const sliders = new Map([
    knob("chance", prose`[Acceptance|conditional acceptance] of each draft`, 0, 1, 0.01, percent, "accepted"),
    knob("n", prose`[N], drafts a round`, 1, LARGEST_N, 1, String),
    knob("draft", prose`Cost of a drafter pass`, 0, 1, 0.01, steps, "guess"),
    knob("verify", prose`Cost to [verify] a draft`, 0, 1, 0.01, steps, "extra"),
    knob("overhead", prose`Fixed overhead`, 0, 4, 0.01, steps, "other"),
  ]);
  const drafting = choices("How the drafter works", ["N passes", "One pass"], (i) => change("serial")(i === 0), "choices small");
  function show() {
    const name = start === published ? "published" : "measured";
    plot.replaceChildren(speedupCurve(model, start.points, name, plot.clientWidth));
    bars.replaceChildren(...balance(model));
    verdict.replaceChildren(...payoffVerdict(model));
    learn.onModel({ published: start === published, model: { ...model } });
  }
  function begin(index) {
    start = [payoff, published][index];
    model = { ...start.model };
    for (const [name, node] of sliders) node.set(model[name]);
    drafting.press(model.serial ? 0 : 1);
    story.replaceChildren(index ? publishedStory(published) : "");
    source.replaceWith((source = index ? publishedCaption(published) : caption("A model, in which every draft has the same chance and a step is one baseline step. It starts from", payoff)));
    show();
  }
  function drag(event) {
    if (!event.buttons) return;
    const n = plot.firstChild.sizeAt(event.clientX - plot.getBoundingClientRect().left);
    sliders.get("n").set(n);
    if (n !== model.n) change("n")(n);
  }
  for (const name of ["pointerdown", "pointermove"]) plot.addEventListener(name, drag);
  const puzzle = `How can ${percent(published.model.chance)} acceptance run at ${times(published.points[0].speedup)}?`;
  const presets = choices("Start from", ["Start from the real run", puzzle], begin);
  const legend = element("div", "inline legend fine",
    swatch("correction", "target's token"), swatch("accepted", "kept drafts"), swatch("target", "target's step"),
    swatch("extra", "verifying"), swatch("guess", "drafting"), swatch("other", "overhead"));
  figure.append(
    element("div", "band", presets, story),
    element("div", "model",
      element("div", "knobs", ...sliders.values(), element("div", "spread", prose`The drafter needs`, drafting)),
      element("div", "outcome", verdict, bars, legend, plot)),
    source);
  presets.press(0);
  begin(0);
  onWidth(plot, show);
}
