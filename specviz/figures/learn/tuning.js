// Step 6: a real run's acceptance by position, against what each position must earn.

function positionBar(share, needed, position) {
  const bar = styled(element("i", `fill ${share < needed ? "other" : "accepted"}`), { height: `${100 * share}%` });
  const line = styled(element("i", "needed"), { bottom: `${100 * Math.min(1, needed)}%` });
  return element("div", "position", bold(percent(share)), element("div", "well", bar, line), element("span", "fine", `draft ${position}`));
}

// A reading of the model at the slider's cost. Which N to try is the advisor's to say.
function tuningReading(speedups) {
  const best = likeliest(speedups) + 1;
  if (speedups[best - 1] < 1) return prose`At this cost no N up to ${speedups.length} pays.`;
  if (best === speedups.length) return prose`At this cost the largest N in this run, ${bold(best)}, is the fastest. Raise the cost, and the tail stops paying.`;
  return prose`At this cost ${bold(`N = ${best}`)} is the fastest, though a larger N keeps more tokens a round.`;
}

function tuningFigure(figure, { positions, payoff }) {
  const { kept } = positions;
  const { model } = payoff;
  const grid = styled(element("div", "tuning"), { "--columns": kept.length });
  const reading = live(element("p", "verdict"));
  function show(cost) {
    const priced = { ...model, verify: cost, draft: model.serial ? 0 : model.draft };
    const cuts = kept.map((_, i) => cutAt(kept, priced, i + 1));
    const row = (label, name, format) => {
      const best = likeliest(cuts.map((cut) => cut[name]));
      return [element("div", "name", label), ...cuts.map((cut, i) => element("div", `number ${name} ${i === best ? "best" : ""}`, format(cut[name])))];
    };
    const key = element("div", "name keys", swatch("accepted", prose`[Rounds that kept it|per-position acceptance]`), swatch("needed-key", "Needed to pay its way"));
    grid.replaceChildren(
      key, ...kept.map((share, i) => positionBar(share, cuts[i].needed, i + 1)),
      element("div", "name head", "Had drafting stopped at"), ...kept.map((_, i) => element("div", "number head", `N = ${i + 1}`)),
      ...row("Acceptance rate", "rate", percent),
      ...row("Mean accepted length", "length", (length) => length.toFixed(2)),
      ...row(bold("Speedup (model)"), "speedup", times));
    reading.replaceChildren(tuningReading(cuts.map((cut) => cut.speedup)));
  }
  const startingCost = costAt(model, 2) - costAt(model, 1);
  const cost = slider(prose`Cost of each further draft, as on a busier server`, { min: 0, max: 1, step: 0.01 }, (steps) => `${steps.toFixed(2)} steps`, show, "guess");
  figure.append(
    scroller("Acceptance by position", grid),
    element("div", "band what-if", cost, reading),
    caption("The best of each row is marked. The costs start as in step 5, but these are the measured shares of all rounds, where step 5 gives every draft one chance, fitted to the rounds without a prefill. So the two can differ a little. The bars are from", positions));
  cost.set(startingCost);
  show(startingCost);
}
