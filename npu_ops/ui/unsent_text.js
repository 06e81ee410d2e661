// Streamlit sends what was typed only once its field is left. These keep that from losing text.
if (!window.npuKeepsTyping) {
  window.npuKeepsTyping = true;
  const PAUSE_MS = 250, SENDING_MS = 400, PATIENCE_MS = 2000;
  let typedIn = null, typedAt = -Infinity, leftAt = -Infinity, note = null, pause;

  // A note is sent at each pause in the typing, and when the page is left, so that it is saved.
  const sendNote = () => {
    if (!note || typedIn !== note.area) return;
    note.earlier = [...note.earlier.slice(-3), typedIn.value];
    typedIn.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", ctrlKey: true, bubbles: true}));
  };
  addEventListener("beforeunload", sendNote);
  document.addEventListener("focusin", ({target}) => {
    const box = target.matches("textarea") && target.closest('[class*="st-key-typed-"]');
    if (!box || target === note?.area) return;
    note = {area: target, field: box.className.match(/st-key-typed-(\S+)/)[1], earlier: [target.value]};
  });
  // The page may be gone before that message is out. So a draft stays for `take_draft`, which applies
  // it only to one of the texts that it grew from.
  addEventListener("pagehide", () => {
    if (!note?.area.isConnected || performance.now() - typedAt > PATIENCE_MS) return;
    const {area, ...draft} = note;
    sessionStorage.setItem("draft of a note", JSON.stringify({...draft, text: area.value}));
  });
  document.addEventListener("input", ({target}) => {
    [typedIn, typedAt] = [target, performance.now()];
    clearTimeout(pause);
    pause = setTimeout(sendNote, PAUSE_MS);
  });
  document.addEventListener("focusout", ({target}) => {
    if (target === typedIn) [typedIn, leftAt] = [null, performance.now()];
  });

  // A click on a link or a download would overtake the text of the field that it has just left.
  document.addEventListener("click", async (event) => {
    const button = event.target.closest('a[href], [data-testid="stDownloadButton"] button');
    if (!button || !event.isTrusted || event.timeStamp - leftAt > SENDING_MS) return;
    event.preventDefault();
    event.stopPropagation();
    const start = performance.now(), wait = (ms) => new Promise((go) => setTimeout(go, ms));
    const running = () => !document.querySelector('[data-test-script-state="notRunning"]');
    await wait(PAUSE_MS);
    while (running() && performance.now() - start < PATIENCE_MS) await wait(20);
    button.click();
  }, true);
}
