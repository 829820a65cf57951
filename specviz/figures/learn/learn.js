// The page: six steps, of which one is in view. A step's figures are built when it is opened.

const FIGURES = {
  memory: memoryFigure,
  passes: passesFigure,
  round: roundFigure,
  sampling: (figure, data) => new SamplingFigure(figure, data),
  methods: methodsFigure,
  table: tableFigure,
  payoff: payoffFigure,
  tuning: tuningFigure,
};
const METHODS_STEP = 3;

class Learn {
  // `onMove` is told the place, as the address should show it.
  constructor(root, onMove = () => {}) {
    Object.assign(this, { root, onMove, onModel: () => {} });
    this.sections = [...root.querySelectorAll(".step")];
    this.tabs = this.sections.map((section, i) =>
      button([element("span", "number", i + 1), element("span", "name", section.dataset.name)], () => this.open(i), ""));
    root.querySelector(".steps").append(...this.tabs);
    this.turners = [...root.querySelectorAll("[data-turn]")];
    for (const node of this.turners) node.addEventListener("click", () => this.turn(Number(node.dataset.turn)));
  }

  update(data) {
    const [first, changed] = [!this.data, this.data?.key !== data.key];
    this.data = data;
    glossary = data.glossary;
    if (first) {
      this.defineTerms();
      this.place = { ...data.place, step: this.sections[data.place.step] ? data.place.step : 0 };
    }
    this.root.querySelector("[data-link=compare]").href = data.compare;
    if (changed) this.open(this.place.step);
    else this.moveTo({});
  }

  defineTerms() {
    for (const parent of this.root.querySelectorAll(".lede, .recipe li, .recipe b")) {
      const texts = [...parent.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
      for (const node of texts) node.replaceWith(...marked(node.data));
    }
  }

  moveTo(place) {
    const { step, method } = Object.assign(this.place, place);
    this.onMove({ step: step + 1, method: step === METHODS_STEP ? method : null });
  }

  open(step) {
    this.moveTo({ step });
    this.sections.forEach((section, i) => {
      section.hidden = i !== step;
      this.tabs[i].setAttribute("aria-current", i === step && "step");
      for (const figure of section.querySelectorAll("figure")) {
        figure.replaceChildren();
        if (i === step) FIGURES[figure.dataset.figure](figure, this.data, this);
      }
    });
    for (const node of this.turners) {
      const by = Number(node.dataset.turn);
      const name = this.sections[step + by]?.dataset.name;
      node.hidden = !name;
      node.textContent = by > 0 ? `Next: ${name} →` : `← ${name}`;
    }
  }

  turn(by) {
    this.open(this.place.step + by);
    this.sections[this.place.step].querySelector("h2").focus({ preventScroll: true });
    this.root.querySelector(".steps").scrollIntoView({ block: "start" });
  }
}
