// The source editor: CodeMirror with a tab for each file, and marks at lines. `npm run build`
// makes bundle.js from this file.
import {defaultKeymap, history, historyKeymap, indentWithTab} from "@codemirror/commands";
import {cpp} from "@codemirror/lang-cpp";
import {bracketMatching, indentOnInput, indentUnit, syntaxHighlighting} from "@codemirror/language";
import {search, searchKeymap} from "@codemirror/search";
import {Annotation, EditorState, RangeSet, StateEffect, StateField} from "@codemirror/state";
import {
  Decoration, EditorView, GutterMarker, WidgetType, gutter, keymap, lineNumbers,
} from "@codemirror/view";
import {classHighlighter} from "@lezer/highlight";
import STYLE from "./editor.css";

const PAUSE_MS = 200;
const fromServer = Annotation.define(), setMarks = StateEffect.define();

function element(tag, className, textContent = "", title = "") {
  return Object.assign(document.createElement(tag), {className, textContent, title});
}

class Label extends WidgetType {
  constructor(mark) { super(); this.mark = mark; }
  eq({mark}) { return mark.label === this.mark.label && mark.message === this.mark.message; }
  toDOM() {
    const {severity, label, message} = this.mark;
    return element("span", `npu-label npu-${severity}`, label, message);
  }
}

class Runs extends GutterMarker {
  constructor(times) { super(); this.times = times; }
  eq(other) { return other.times === this.times; }
  toDOM() { return element("span", "npu-runs", "▸", `Step to this line. ${this.times}`); }
}

// Marks follow their lines through edits, until the next run replaces them.
const marksField = StateField.define({
  create: () => ({lines: Decoration.none, runs: RangeSet.empty}),
  update({lines, runs}, {effects, changes}) {
    const fresh = effects.find((effect) => effect.is(setMarks));
    return fresh ? fresh.value : {lines: lines.map(changes), runs: runs.map(changes)};
  },
  provide: (field) => EditorView.decorations.from(field, ({lines}) => lines),
});

function marksOf(doc, file, {marks, runs, pointed}) {
  const line = (number) => doc.line(Math.min(Math.max(number, 1), doc.lines));
  const tint = (number, attributes) => Decoration.line({attributes}).range(line(number).from);
  const lines = [], tinted = new Set();
  for (const mark of marks.filter((mark) => mark.file === file)) {
    lines.push(Decoration.widget({widget: new Label(mark), side: 1}).range(line(mark.line).to));
    if (!tinted.has(mark.line)) {  // a line has the colour of its first mark
      lines.push(tint(mark.line, {class: `npu-marked npu-${mark.severity}`, "data-line": mark.line}));
    }
    tinted.add(mark.line);
  }
  if (pointed?.file === file) {
    lines.push(tint(pointed.line, {class: "npu-pointed", "data-line": pointed.line}));
  }
  const ran = runs.filter(([name]) => name === file);
  return {
    lines: Decoration.set(lines, true),
    runs: RangeSet.of(ran.map(([, at, times]) => new Runs(times).range(line(at).from)), true),
  };
}

// The least change that turns one text into another, so that the cursor and the scroll stay.
function difference(old, text) {
  const most = Math.min(old.length, text.length);
  let from = 0, tail = 0;
  while (from < most && old[from] === text[from]) from++;
  while (tail < most - from && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  return {from, to: old.length - tail, insert: text.slice(from, text.length - tail)};
}

function digest(text) {
  return [...text].reduce((sum, letter) => (Math.imul(sum, 31) + letter.codePointAt(0)) | 0, 0);
}

class Editor {
  constructor(parent) {
    this.tabs = element("div", "npu-files");
    this.root = element("div", "npu-editor");
    this.root.append(element("style", "", STYLE), this.tabs);
    parent.append(this.root);
    this.view = new EditorView({parent: this.root});
    new ResizeObserver(() => this.fit()).observe(parent.closest('[data-testid="stColumn"]') ?? parent);
    this.states = new Map();  // of the files that are not open, with their undo
    this.edits = new Map();  // the files' texts that the server has yet to confirm
    this.earlier = [];  // the digests of the texts that were sent on the way to those
    this.draftName = `draft of ${parent.closest('[class*="st-key-bench"]').className.match(/st-key-\S+/)}`;
  }

  stateFor(file) {
    const stepTo = (view, block) => {
      this.send({file, line: view.state.doc.lineAt(block.from).number});
      return true;
    };
    const extensions = [
      lineNumbers({domEventHandlers: {click: stepTo}}),
      gutter({markers: (view) => view.state.field(marksField).runs, domEventHandlers: {click: stepTo}}),
      keymap.of([
        {key: "Mod-Enter", run: () => (this.flush(), true)},
        {key: "Mod-s", run: () => (this.flush(), true)},
        ...defaultKeymap, ...historyKeymap, ...searchKeymap, indentWithTab,
      ]),
      marksField, history(), search({top: true}), bracketMatching(), indentOnInput(),
      indentUnit.of("    "), cpp(), syntaxHighlighting(classHighlighter), EditorView.lineWrapping,
      EditorView.contentAttributes.of({"aria-label": `Source of ${file}`}),
      EditorView.domEventHandlers({blur: () => this.flush()}),
      EditorView.updateListener.of(({docChanged, transactions, state}) => {
        if (docChanged && !transactions.some((each) => each.annotation(fromServer))) {
          this.typed(file, state.doc.toString());
        }
      }),
    ];
    return EditorState.create({doc: this.data.files[file], extensions});
  }

  typed(file, text) {
    this.edits.set(file, text);
    clearTimeout(this.pause);
    this.pause = setTimeout(() => this.send(), PAUSE_MS);
    this.view.contentDOM.dispatchEvent(new Event("input", {bubbles: true}));  // unsent_text.js
  }

  flush() {
    if (this.pause) this.send();
  }

  send(clicked = null) {
    clearTimeout(this.pause);
    [this.pause, this.sent] = [null, `${Date.now()}.${Math.random()}`];
    this.earlier.push(...[...this.edits.values()].map(digest));
    this.tell("sent", {id: this.sent, edits: Object.fromEntries(this.edits), clicked});
  }

  // Edits that are not confirmed outlast a reload. They apply only to a text that they grew from.
  keepDraft() {
    if (!this.edits.size) return;
    const earlier = [...this.earlier, ...[...this.edits.keys()].map((file) => digest(this.data.files[file]))];
    sessionStorage.setItem(this.draftName, JSON.stringify({edits: [...this.edits], earlier}));
  }

  takeDraft() {
    const {edits = [], earlier} = JSON.parse(sessionStorage.getItem(this.draftName)) ?? {};
    sessionStorage.removeItem(this.draftName);
    for (const [file, text] of edits) {
      if (!Object.hasOwn(this.data.files, file) || !earlier.includes(digest(this.data.files[file]))) continue;
      this.open(file);
      this.view.dispatch({changes: difference(this.view.state.doc.toString(), text)});
    }
  }

  update(data, tell) {
    const before = this.data, typing = this.edits.size > 0;
    [this.data, this.tell] = [data, tell];
    this.fit();
    const anew = before?.loads !== data.loads || !Object.hasOwn(data.files, this.file);
    if (anew) {
      clearTimeout(this.pause);
      [this.pause, this.file] = [null, null];
      this.states.clear();
    }
    if (anew || (!this.pause && data.received === this.sent && !data.refused)) {
      [this.edits, this.earlier] = [new Map(), []];
    }
    const place = ({pointed}) => JSON.stringify(pointed);
    const moved = data.pointed && (anew || (!typing && place(before) !== place(data)));
    const last = !before && sessionStorage.getItem(data.name);
    const usual = Object.hasOwn(data.files, last) ? last : data.first.file;
    this.open(moved ? data.pointed.file : this.file ?? usual);
    if (moved || (anew && this.file === data.first.file)) this.reveal(data.pointed ?? data.first);
    if (!before) this.takeDraft();
  }

  // On its own page it reaches to the window's foot. A notebook's style sheet gives it a height.
  fit() {
    if (!this.root.closest('[data-testid="stMain"]')?.scrollTop) {
      this.root.style.setProperty("--top", `${this.root.getBoundingClientRect().top}px`);
    }
  }

  open(file) {
    const {view, data} = this;
    if (file !== this.file) {
      if (this.file) this.states.set(this.file, view.state);
      view.setState(this.states.get(file) ?? this.stateFor(file));
      this.file = file;
    }
    if (!this.edits.has(file)) {
      const old = view.state.doc.toString(), text = data.files[file].replace(/\r\n?/g, "\n");
      if (old !== text) {
        view.dispatch({changes: difference(old, text), annotations: fromServer.of(true)});
      }
      view.dispatch({effects: setMarks.of(marksOf(view.state.doc, file, data))});
    }
    this.tabs.replaceChildren(...Object.keys(data.files).map((name) => this.tab(name)));
    this.tabs.scrollTop = this.tabs.querySelector('[aria-pressed="true"]').offsetTop - 24;
  }

  tab(name) {
    const base = (path) => path.split("/").at(-1);
    const namesakes = Object.keys(this.data.files).filter((other) => base(other) === base(name));
    const tab = element("button", "npu-file", namesakes.length > 1 ? name : base(name), name);
    const mark = this.data.marks.find(({file, severity}) => file === name && severity !== "note");
    if (mark) tab.append(element("b", `npu-${mark.severity}`, " ●", mark.message));
    tab.ariaPressed = name === this.file;
    tab.onclick = () => {
      sessionStorage.setItem(this.data.name, name);
      this.open(name);
      if (mark) this.reveal(mark);
    };
    return tab;
  }

  // Only the editor scrolls, never the page around it. Heights are estimates until drawn.
  reveal(place, again = 2) {
    const {view} = this, {doc} = view.state, scroller = view.scrollDOM;
    const {top, bottom} = view.lineBlockAt(doc.line(Math.max(Math.min(place.line, doc.lines), 1)).from);
    if (top < scroller.scrollTop + 20 || bottom > scroller.scrollTop + scroller.clientHeight - 20) {
      scroller.scrollTop = top - scroller.clientHeight / 2;
    }
    if (again) setTimeout(() => this.reveal(place, again - 1), 60);
  }
}

const editors = () => [...document.querySelectorAll(".npu-editor")].map((root) => root.parentElement.npuEditor);
addEventListener("beforeunload", () => editors().forEach((editor) => editor.flush()));
addEventListener("pagehide", () => editors().forEach((editor) => editor.keepDraft()));

export function draw(parent, data, tell) {
  parent.npuEditor ??= new Editor(parent);
  parent.npuEditor.update(data, tell);
}
