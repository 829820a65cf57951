// The page around an act: its theme, presenter mode, and the keys of a keyboard or a clicker.

const SLIDE = { width: 960, height: 540 };
const STEPS = { ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1 };
const byId = (id) => document.getElementById(id);
const page = document.documentElement;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

class Show {
  constructor(scenes) {
    this.scenes = scenes;
    const Act = { player: PlayerAct, race: RaceAct, plot: PlotAct }[byId("stage").dataset.kind];
    this.act = new Act(byId("act"));
    byId("keys").textContent = `${this.act.keys} · P: present · F: full screen · T: light or dark · B: blank`;
    byId("scene").append(...scenes.map((scene, index) => new Option(scene.label, index)));
    byId("scene").hidden = scenes.length < 2;
    this.listen();
    this.open(0);
    const asked = location.hash.slice(1).split(/[,&]/);
    const theme = asked.find((word) => word === "light" || word === "dark") ?? page.dataset.theme;
    this.setDark(theme === "auto" ? matchMedia("(prefers-color-scheme: dark)").matches : theme === "dark");
    this.present(asked.includes("present"));
    // In a frame, taking the focus unasked would take the keys away from the deck.
    if (window === parent) this.focus();
  }

  get presenting() { return page.classList.contains("presenting"); }
  focus() { this.act.root.focus({ preventScroll: true }); }
  toggleTheme() { this.setDark(page.dataset.theme !== "dark"); }

  listen() {
    const tool = (id, event, action) => byId(id).addEventListener(event, action);
    tool("scene", "change", () => this.open(byId("scene").selectedIndex));
    tool("theme", "click", () => this.toggleTheme());
    tool("present", "click", () => {
      this.present(!this.presenting);
      this.focus();
    });
    addEventListener("resize", () => this.fit());
    // Before the player's own handler, so that a key works once, wherever the focus is.
    addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !this.handle(event)) return;
      event.preventDefault();
      event.stopPropagation();
    }, { capture: true });
  }

  handle({ key, target }) {
    const clicker = key.startsWith("Page");
    if (target.matches?.("select") && !clicker) return false;
    if (key === " " && target.matches?.("button, summary, [type=checkbox]")) return false;
    const action = STEPS[key] ? () => this.step(STEPS[key], clicker) : {
      " ": () => this.act.toggle(),
      home: () => this.act.restart(),
      p: () => this.present(!this.presenting),
      f5: this.presenting || window !== parent ? () => this.present(true) : null,
      escape: () => this.present(false),
      f: () => this.fullScreen(),
      t: () => this.toggleTheme(),
      b: () => page.classList.toggle("blank"),
      ".": () => page.classList.toggle("blank"),
    }[key.toLowerCase()];
    action?.();
    return Boolean(action);
  }

  step(direction, clicker) {
    page.classList.remove("blank");
    if (this.act.step(direction, { clicker, presenting: this.presenting })) return;
    const next = byId("scene").selectedIndex + direction;
    if (this.scenes[next]) this.open(next, true);
    else if (window !== parent && this.presenting) parent.focus();
  }

  open(index, fromTheStart = this.presenting) {
    const { title, note, data } = this.scenes[index];
    byId("scene").selectedIndex = index;
    byId("headline").textContent = title;
    Object.assign(byId("note"), { textContent: note ?? "", hidden: !note });
    this.act.show(data);
    this.fit();
    if (fromTheStart) this.act.restart();
  }

  setDark(dark) {
    page.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    this.fit();
  }

  present(on) {
    const starting = on && !this.presenting;
    page.classList.toggle("presenting", on);
    page.classList.remove("blank");
    byId("present").setAttribute("aria-pressed", on);
    this.fit();
    if (starting) this.act.restart();
  }

  fullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else if (document.fullscreenEnabled) page.requestFullscreen().catch(() => {});
  }

  fit() {
    const fitting = Math.min(innerWidth / SLIDE.width, innerHeight / SLIDE.height);
    const zoom = (this.act.magnifies && fitting) || 1;
    page.style.setProperty("--zoom", zoom);
    page.style.setProperty("--slide-height", `${innerHeight / zoom}px`);
    page.style.setProperty("--fitting", fitting);
    this.act.fit(this.presenting ? fitting : 1, this.presenting);
  }
}

unpack(byId("data").textContent).then((scenes) => new Show(scenes));
