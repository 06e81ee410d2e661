// Streamlit sends what was typed only once its field is left. These keep that from losing text.
if (!window.npuKeepsTyping) {
  window.npuKeepsTyping = true;
  const PAUSE_MS = 250, SENDING_MS = 400, PATIENCE_MS = 2000;
  let typedIn = null, leftAt = -Infinity, pause;

  // A note is sent at each pause in the typing, and when the page is left, so that it is saved.
  const sendNote = () => {
    if (!typedIn?.matches('[class*="st-key-typed-"] textarea')) return;
    typedIn.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", ctrlKey: true, bubbles: true}));
  };
  addEventListener("beforeunload", sendNote);
  document.addEventListener("input", ({target}) => {
    typedIn = target;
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
